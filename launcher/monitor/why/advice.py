"""How a job ended, and what to ask for next time."""

import math
import signal
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sarto.launcher.monitor.sheet import counted, memory, percent, span
from sarto.launcher.monitor.usage.totals import cpu_efficiency, is_idle, memory_efficiency
from sarto.slurm.query.sacct import AccountedJob

HEADROOM = 1.25
SHORTEST_JUDGED = 120
"""Slurm samples a job's memory every 30 s by default, so a shorter job's peak says little."""

_OUTCOMES = {
    "COMPLETED": "completed",
    "TIMEOUT": "reached its time limit",
    "DEADLINE": "could not finish by its deadline",
    "OUT_OF_MEMORY": "ran out of memory",
    "NODE_FAIL": "lost a node",
    "BOOT_FAIL": "had a node that did not boot",
    "RUNNING": "is running",
    "PENDING": "is waiting",
    "RESIZING": "was resized",
}


class Advice(NamedTuple):
    option: str | None
    """For `sbatch`."""
    why: str


def outcome(state: str, exit_code: str) -> str:
    """What follows "it"."""
    if state != "FAILED":
        return _OUTCOMES.get(state, f"was {state.lower()}")
    status, _, number = exit_code.partition(":")
    names = {str(known.value): known.name for known in signal.Signals}
    if number in names:
        return f"was killed by {names[number]}"
    # A shell passes on its command's death by a signal as 128 and that signal's number.
    if status.isdigit() and (name := names.get(str(int(status) - 128))):
        return f"failed with exit status {status} (a command was probably killed by {name})"
    return f"failed with exit status {status}" + (" (a command was not found)" if status == "127" else "")


def advise(tries: Sequence[AccountedJob]) -> list[Advice]:
    """Less is only advised for a job that used under half, and that ran to its end or its time limit."""
    job = tries[-1]
    advice = list(_more(job))
    if (
        job.state in ("COMPLETED", "TIMEOUT")
        and job.elapsed >= SHORTEST_JUDGED
        and not job.step_out_of_memory
    ):
        advice += _less(job, tries)
    return advice


def _more(job: AccountedJob) -> Iterator[Advice]:
    if job.state == "TIMEOUT":
        why = "It needs more time, or checkpoints to continue from. Twice the limit is a guess."
        yield Advice(_time(2 * (job.time_limit or job.elapsed)), why)
    if job.state == "OUT_OF_MEMORY":
        why = "It needs more memory. Slurm did not see how much, so twice the amount is a guess."
        yield Advice(_memory(2 * job.memory_bytes, job), why)
    elif job.step_out_of_memory:
        why = "One of its steps ran out of memory. Twice the amount is a guess."
        yield Advice(_memory(2 * job.memory_bytes, job), why)
    elif (share := memory_efficiency(job) or 0) > 0.95:
        yield Advice(
            _memory(HEADROOM * share * job.memory_bytes, job), f"It used {percent(share)} of its memory."
        )
    if job.state in ("NODE_FAIL", "BOOT_FAIL", "PREEMPTED"):
        yield Advice("--requeue", "The job was not at fault. With this, Slurm starts it again.")


def _less(job: AccountedJob, tries: Sequence[AccountedJob]) -> Iterator[Advice]:
    # A later try may have continued from a checkpoint, so all of them count.
    seconds, peak = sum(one.elapsed for one in tries), max(one.peak_memory_bytes or 0 for one in tries)
    if job.time_limit and seconds < job.time_limit / 2:
        why = f"It took {span(seconds)} of {span(job.time_limit)}. A shorter job can start sooner."
        yield Advice(_time(HEADROOM * seconds), why)
    if 0 < peak < job.memory_bytes / 2 and job.memory_bytes > 2**30 * job.nodes:
        why = f"Its peak was {memory(peak)} of {memory(job.memory_bytes)}."
        yield Advice(_memory(HEADROOM * peak, job), why)
    if (share := cpu_efficiency(job)) and share < 0.5:
        cpus = max(job.nodes, job.gpus, math.ceil(HEADROOM * share * job.cpus))
        if cpus < job.cpus:
            why = f"It kept {share * job.cpus:.1f} of its {job.cpus:,} CPUs busy."
            yield Advice(None, f"Ask for {counted(cpus, 'CPU')} in all. {why}")
    if is_idle(job):
        yield Advice(
            None, f"Its GPUs never passed {job.peak_gpu_percent}% use. Check that the program uses them."
        )


def _time(seconds: float) -> str:
    hours, minutes = divmod(5 * math.ceil(seconds / 300), 60)
    return f"--time={hours}:{minutes:02}:00"


def _memory(size_bytes: float, job: AccountedJob) -> str:
    """For each node, which are taken to need the same."""
    return f"--mem={max(1, math.ceil(size_bytes / max(1, job.nodes) / 2**30))}G"
