"""Interrupt one pipeline again and again, and compare what it ends with to an undisturbed run.

    sudo python -m benchmarks.faults [--seed N]

The demo runs on this machine with two ranks, in a tmpfs of its own, which is why it needs root. Faults are
TERM to every process, KILL to one rank or to everything, and a full disk. After each, the same command is
run again.
"""

import argparse
import json
import os
import random
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from sarto.configs.records import find_record
from sarto.jobs.runtime.job import Attempt, Job
from sarto.jobs.runtime.monitor import PROGRESS
from sarto.jobs.store.run import Run
from sarto.jobs.store.stage import Stage
from sarto.launcher.workspace.runs import Workspace

COMMAND = [
    *(sys.executable, "-c", "from sarto.launcher.cli import main; main()", "run", "demo", "--site", "local"),
    *(
        "site.resources.pretrain={ranks_per_node: 2, gpus_per_node: 0}",
        "site.resources.finetune.gpus_per_node=0",
    ),
    *("encoders.town-bert.pretrain.epochs=15", "encoders.town-bert.pretrain.checkpoint_steps=10"),
    *("finetune.adapted.epochs=12", "site.check_disk=false"),
]
KINDS = ("TERM", "KILL", "full disk")
# How many faults each kind of stage is dealt.
DEALT = {"pretrain": 12, "trial": 6} | dict.fromkeys(("shard", "terms", "tokenize", "linear", "ensemble"), 3)
DEALT |= dict.fromkeys(("vocab", "fill_mask", "report"), 2)
LONG = ("pretrain", "trial")


@dataclass(frozen=True)
class Fault:
    kind: str
    share: float
    """How far into the stage it comes: of its steps where it trains, else of its undisturbed time."""
    in_save: bool
    """Whether it waits for the stage to be writing."""
    everything: bool
    """Whether a KILL takes the launcher too, or one task."""


@dataclass(frozen=True)
class Blow:
    stage: str
    fault: Fault
    seconds_lost: float
    steps_lost: int | None


def deal(seed: int) -> dict[str, list[Fault]]:
    draw, faults = random.Random(seed), {}
    for stage, count in DEALT.items():
        kinds = (draw.sample(KINDS, 3) * 4)[:count]
        shares = sorted(draw.uniform(0.05, 0.8) for _ in kinds)
        # A short stage writes only as it ends, so that is its last fault. A long one saves all along.
        saves = [n % 2 == 1 if stage in LONG else n == count - 1 for n in range(count)]
        faults[stage] = [Fault(*f, draw.random() < 0.5) for f in zip(kinds, shares, saves, strict=True)]
    return faults


def running(workspace: Workspace) -> Iterator[tuple[Job, Attempt, list[psutil.Process]]]:
    for orders in workspace.store.path.glob("jobs/*/orders.json"):
        job = Job(orders.parent)
        if (attempts := job.attempts()) and len(tasks := attempts[-1].tasks()) == job.orders.shape.tasks:
            with suppress(psutil.NoSuchProcess):
                if not any(task.get("outcome") for task in tasks):
                    yield job, attempts[-1], [psutil.Process(task["pid"]) for task in tasks]


def is_due(fault: Fault, job: Job, started: float, usual: float) -> bool:
    scratches = [job.store.scratch(stage) for stage in job.stages]
    if job.stages[0].kind in LONG:
        notes = [find_record(scratch / PROGRESS) or {} for scratch in scratches]
        done = [note["done"] / note["total"] if "total" in note else 0 for note in notes]
        done = [
            1 if job.store.folder(stage).exists() else d for stage, d in zip(job.stages, done, strict=True)
        ]
        if max(note.get("at", 0) for note in notes) < started or statistics.mean(done) < fault.share:
            return False
        patterns = ("checkpoints/partial", "checkpoint/partial")
        return not fault.in_save or any(any(s.glob(pattern)) for s in scratches for pattern in patterns)
    if not fault.in_save:
        return time.time() - started > fault.share * usual
    folder = job.store.path.parent / "demo/tables" if job.stages[0].kind == "report" else scratches[0]
    written = (path for path in folder.rglob("*") if not any(n in path.name for n in ("usage", "progress")))
    return any(path.is_file() and path.stat().st_mtime > started for path in written)


def send(processes: list[psutil.Process], number: signal.Signals) -> None:
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)


def lives(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def fill(filler: Path) -> None:
    with suppress(OSError), filler.open("ab") as file:
        while (disk := os.statvfs(filler)).f_bavail:
            os.posix_fallocate(file.fileno(), filler.stat().st_size, disk.f_bavail * disk.f_frsize)


def strike(
    fault: Fault, job: Job, attempt: Attempt, tasks: list[psutil.Process], launcher: int
) -> Blow | None:
    """None where the fault came too late to interrupt anything."""
    store, stage = job.store, job.stages[0]
    family = [process for task in tasks for process in (task, *task.children(recursive=True))]
    now, filler = time.time(), store.path.parent / "filler"
    if fault.kind == "TERM":
        send(family, signal.SIGTERM)
    elif fault.kind == "KILL":
        whole = psutil.Process(launcher)
        send([whole, *whole.children(recursive=True)] if fault.everything else tasks[-1:], signal.SIGKILL)
    else:
        send(family, signal.SIGSTOP)
        fill(filler)
        send(family, signal.SIGCONT)
    while any(map(lives, tasks)):
        if fault.kind == "full disk":  # Pruning a checkpoint makes room.
            fill(filler)
        time.sleep(0.005)
    filler.unlink(missing_ok=True)
    if all(map(store.is_current, job.stages)):
        return None
    kept_until = attempt.saved.stat().st_mtime if attempt.saved.exists() else attempt.tasks()[0]["started"]
    return Blow(stage.kind, fault, max(0, now - kept_until), steps_lost(job, stage))


def steps_lost(job: Job, stage: Stage) -> int | None:
    """At least so many: a rank notes its step once a second, and at each save."""
    if stage.kind != "pretrain":
        return None
    scratch = job.store.scratch(stage)
    saved = max((int(path.name[5:]) for path in scratch.glob("checkpoints/step-*")), default=0)
    return max(0, (find_record(scratch / PROGRESS) or {}).get("done", 0) - saved)


def harass(
    workspace: Workspace, faults: dict[str, list[Fault]], usual: dict[str, float], log: Path
) -> list[Blow]:
    blows: list[Blow] = []
    while True:
        struck = len(blows)
        with log.open("a") as file:
            launcher = subprocess.Popen([*COMMAND, "--workspace", workspace.path], stdout=file, stderr=file)
        while launcher.poll() is None:
            time.sleep(0.02)
            with suppress(FileNotFoundError, psutil.NoSuchProcess):  # The run moves on while we look.
                for job, attempt, tasks in running(workspace):
                    kind, started = job.stages[0].kind, attempt.tasks()[0]["started"]
                    while faults[kind] and all(map(lives, tasks)):
                        if is_due(faults[kind][0], job, started, usual[kind]):
                            blow = strike(fault := faults[kind].pop(0), job, attempt, tasks, launcher.pid)
                            print(f"{kind}: {fault}{'' if blow else ' came too late'}", file=sys.stderr)
                            blows += [blow] if blow else []
                        time.sleep(0.001 if faults[kind] and faults[kind][0].in_save else 0.02)
        if launcher.returncode == 0:
            return blows
        if len(blows) == struck and not launcher.returncode < 0:
            raise SystemExit(f"The run failed with no fault to blame:\n{log.read_text()[-3000:]}")


def digests(run: Run) -> dict[str, str]:
    """Each covers all of a stage's files: its weights, its predictions and its scores."""
    return {stage.name: (run.store.manifest(stage.entry) or {})["digest"] for stage in run.stages[:-1]}


@contextmanager
def small_disk() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=768M", "sarto-faults", folder], check=True)
        try:
            yield Path(folder)
        finally:
            subprocess.run(["umount", "--lazy", folder], check=True)


def summarise(blows: list[Blow]) -> None:
    print(f"{len(blows)} interruptions, {sum(blow.fault.in_save for blow in blows)} of them during a save")
    print("by stage:", json.dumps(Counter(blow.stage for blow in blows)))
    print(f"{'Fault':10} Count  Seconds lost in training: median, most  Pretraining steps lost: most")
    for kind in KINDS:
        own = [blow for blow in blows if blow.fault.kind == kind]
        seconds = [blow.seconds_lost for blow in own if blow.stage in LONG]
        steps = max(blow.steps_lost or 0 for blow in own)
        print(f"{kind:10} {len(own):5}  {statistics.median(seconds):32.1f} {max(seconds):5.1f} {steps:29}")
    print(f"Other stages lost {max(b.seconds_lost for b in blows if b.stage not in LONG):.1f} s at most.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    seed = parser.parse_args().seed
    with tempfile.TemporaryDirectory() as calm, small_disk() as rough:
        subprocess.run([*COMMAND, "--workspace", calm], check=True, capture_output=True)
        reference = Workspace(Path(calm)).find_run("demo")
        usual = {s.kind: (reference.store.manifest(s.entry) or {})["seconds"] for s in reference.stages}
        summarise(blows := harass(Workspace(rough), deal(seed), usual, Path(calm) / "log"))
        expected, found = digests(reference), digests(Workspace(rough).find_run("demo"))
    if different := [name for name in expected if found[name] != expected[name]]:
        raise SystemExit(f"These differ from the undisturbed run: {', '.join(different)}")
    print(f"All {len(expected)} stages equal the undisturbed run's, byte for byte.")
    if len(blows) < 30:
        raise SystemExit("Fewer than 30 faults landed. Try another --seed.")


if __name__ == "__main__":
    main()
