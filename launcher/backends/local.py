"""The local backend: the same jobs, one after another, through Submitit's local executor."""

import shlex
import signal
import socket
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from itertools import count

import psutil
from submitit import LocalExecutor

from sarto.jobs.runtime import runner
from sarto.jobs.runtime.job import Attempt, Job
from sarto.jobs.runtime.restart_policy import judge
from sarto.launcher.backends.activity import observe, this_process
from sarto.launcher.backends.draft import Draft
from sarto.launcher.backends.machine import visible_gpus
from sarto.launcher.workspace.lock import kept_fresh

_NO_LIMIT = 10 * 365 * 86400
_SECONDS_BETWEEN_LOOKS = 0.2


def submit(drafts: Sequence[Draft]) -> None:
    """Claim the stages for this process, which goes on to `walk` them."""
    for draft in drafts:
        draft.create()
        draft.job.note_submission(backend="local", host=socket.gethostname(), processes=[this_process()])


def walk(drafts: Sequence[Draft], shared: Mapping[str, Job], tick: Callable[[], object]) -> None:
    """Run each job whose inputs came about. `shared` has the jobs of other runs that make some of those."""
    try:
        with kept_fresh([draft.job.folder for draft in drafts]):
            for draft in drafts:
                others = {shared[entry] for entry in draft.planned.needs & shared.keys()}
                while any(now.live for now in observe(others).values()) and not draft.job.cancelled.exists():
                    tick()
                    time.sleep(2)
                if _has_its_inputs(draft, drafts) and not draft.job.cancelled.exists():
                    _run(draft, tick)
                _close(draft.job)
    finally:
        for draft in drafts:
            _close(draft.job)


def _has_its_inputs(draft: Draft, drafts: Sequence[Draft]) -> bool:
    store, needs = draft.job.store, draft.planned.needs
    remade = (stage for other in drafts for stage in other.planned.stages if stage.entry in needs)
    return all(map(store.is_whole, needs)) and all(map(store.is_current, remade))


def _close(job: Job) -> None:
    with suppress(OSError):
        job.note_submission(over=True)


def _run(draft: Draft, tick: Callable[[], object]) -> None:
    job = draft.job
    for restart in count():
        attempt = job.attempt(f"0.{restart}")
        controller = _start(draft, attempt)
        job.note_submission(processes=[this_process(), this_process(controller.pid)])
        try:
            status = _supervise(controller, attempt, tick)
        except KeyboardInterrupt:
            job.cancelled.touch()
            judge(job, attempt, _supervise(controller, attempt, tick))
            raise
        finally:
            _kill(controller)
        if judge(job, attempt, status).action != "again":
            return


def _start(draft: Draft, attempt: Attempt) -> psutil.Process:
    shape, folder = draft.planned.shape, draft.job.folder
    script = folder / "task.sh"
    script.write_text(
        draft.script.for_this_machine(visible_gpus()[: shape.gpus_per_node], attempt.folder.name)
    )
    executor = LocalExecutor(folder, python=shlex.join(["bash", str(script)]))
    executor.update_parameters(
        timeout_min=(draft.planned.resources.time or _NO_LIMIT) / 60,
        signal_delay_s=draft.job.orders.warning,
        tasks_per_node=shape.tasks,
        stderr_to_stdout=True,
    )
    with ExitStack() as afterwards:
        # The controller inherits this. On Ctrl-C it would otherwise kill the tasks while they save.
        if threading.current_thread() is threading.main_thread():
            afterwards.callback(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.SIG_IGN))
        return psutil.Process(int(executor.submit(runner.main).job_id))


def _supervise(controller: psutil.Process, attempt: Attempt, tick: Callable[[], object]) -> int:
    """Wait as `srun --kill-on-bad-exit` does, and return the status that it would."""
    while True:
        over = not controller.is_running() or controller.status() == psutil.STATUS_ZOMBIE
        gone = {task["task"] for task in attempt.tasks() if not psutil.pid_exists(task["pid"])}
        outcomes = {task.get("outcome") for task in attempt.tasks() if task["task"] in gone}
        if None in outcomes:
            return 128 + signal.SIGKILL
        if over or "failed" in outcomes:
            return int("failed" in outcomes or not outcomes)
        tick()
        time.sleep(_SECONDS_BETWEEN_LOOKS)


def _kill(controller: psutil.Process) -> None:
    """Only the tasks: each one's own children see it go, and clean up after themselves."""
    with suppress(psutil.NoSuchProcess):
        for task in controller.children():
            with suppress(psutil.NoSuchProcess):
                task.kill()
        try:
            controller.wait(5)
        except psutil.TimeoutExpired:
            controller.kill()
