"""The local backend: the same jobs, one after another, through Submitit's local executor."""

from __future__ import annotations

import os
import shlex
import shutil
import signal
import socket
import subprocess
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

import psutil

from sarto.configs.errors import InputError
from sarto.jobs.runtime.job import TRY_VARIABLE, Attempt, Job
from sarto.jobs.runtime.restart_policy import judge
from sarto.launcher.backends.backend import Activity, Backend, Draft, Shared
from sarto.launcher.workspace.lock import is_fresh, kept_fresh

if TYPE_CHECKING:
    from sarto.configs.schema.site import Site

_NO_LIMIT = 10 * 365 * 86400
_SECONDS_BETWEEN_LOOKS = 0.2


class LocalBackend(Backend):
    detached = False

    def fit(self, site: Site) -> Site:
        """One node, with all its cores and GPUs wherever the site does not say otherwise."""
        from sarto.configs.schema.site import RESOURCE_CLASSES, Resources

        cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        gpus = len(_visible_gpus())
        fitted = {}
        for name, resources in (dict.fromkeys(RESOURCE_CLASSES, Resources()) | site.resources).items():
            if (resources.gpus_per_node or 0) > gpus:
                raise InputError(
                    f"The site asks for {resources.gpus_per_node} GPUs for {name}, but this machine has "
                    f"{gpus}. Lower `gpus_per_node`; 0 trains on the CPU."
                )
            update: dict[str, int | None] = {"nodes": 1}
            if name in RESOURCE_CLASSES and resources.cpus_per_node is None:
                update["cpus_per_node"] = cpus
            if name in ("pretrain", "finetune") and resources.gpus_per_node is None:
                update["gpus_per_node"] = min(gpus, resources.ranks_per_node or gpus)
            fitted[name] = resources.model_copy(update=update)
        return site.model_copy(update={"resources": fitted, "requeue": True, "max_jobs": None})

    def submit(self, drafts: Sequence[Draft], shared: Shared) -> None:
        """Only claims the stages for this process."""
        for draft in drafts:
            draft.create()
            draft.job.note_submission(backend="local", host=socket.gethostname(), processes=[this_process()])

    def attend(self, drafts: Sequence[Draft], shared: Shared, tick: Callable[[], object]) -> None:
        """Run each job whose inputs came about."""
        from sarto.launcher.backends.backends import observe  # Another run's job may be Slurm's.
        from sarto.launcher.backends.forking import fork_server_for

        try:
            with kept_fresh([draft.job.folder for draft in drafts]), fork_server_for(drafts) as server:
                for draft in drafts:
                    job, others = draft.job, {shared[entry] for entry in draft.planned.needs & shared.keys()}
                    while any(now.live for now in observe(others).values()) and not job.cancelled.exists():
                        tick()
                        time.sleep(2)
                    if _has_its_inputs(draft, drafts) and not job.cancelled.exists():
                        _run(draft, server, tick)
                    _close(job)
        finally:
            for draft in drafts:
                _close(draft.job)

    def query(self, jobs: Sequence[Job], recall: bool = False) -> dict[Job, Activity]:
        return {job: _activity(job) for job in jobs}


def _activity(job: Job) -> Activity:
    submission = job.submission()
    processes = submission.get("processes", [])
    started = len(processes) > 1
    if not processes or submission.get("over") or (job.cancelled.exists() and not started):
        return Activity()
    here = submission["host"] == socket.gethostname()
    live = any(_lives(*process) for process in processes) if here else is_fresh(job.folder)
    return Activity(live, None if started else "not its turn yet")


def this_process(pid: int | None = None) -> tuple[int, float]:
    """A process's id with its start time, which together are never reused."""
    process = psutil.Process(pid)
    return process.pid, process.create_time()


def _lives(pid: int, started: float) -> bool:
    try:
        process = psutil.Process(pid)
        return abs(process.create_time() - started) < 2 and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def _has_its_inputs(draft: Draft, drafts: Sequence[Draft]) -> bool:
    store, needs = draft.job.store, draft.planned.needs
    remade = (stage for other in drafts for stage in other.planned.stages if stage.entry in needs)
    return all(map(store.is_whole, needs)) and all(map(store.is_current, remade))


def _close(job: Job) -> None:
    with suppress(OSError):
        job.note_submission(over=True)


def _run(draft: Draft, server: Path | None, tick: Callable[[], object]) -> None:
    job = draft.job
    for restart in count():
        attempt = job.attempt(f"0.{restart}")
        controller = _start(draft, server, attempt)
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


def _start(draft: Draft, server: Path | None, attempt: Attempt) -> psutil.Process:
    from submitit import LocalExecutor

    from sarto.jobs.runtime import runner
    from sarto.launcher.backends.forking import python_for

    shape, script = draft.planned.shape, draft.job.folder / "task.sh"
    devices = ",".join(_visible_gpus()[: shape.gpus_per_node])
    preamble = draft.preamble(CUDA_VISIBLE_DEVICES=devices, **{TRY_VARIABLE: attempt.folder.name})
    script.write_text("\n".join(["#!/bin/bash", *preamble, f'exec {python_for(draft, server)} "$@"\n']))
    executor = LocalExecutor(draft.job.folder, python=shlex.join(["bash", str(script)]))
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
        with suppress(psutil.TimeoutExpired):
            controller.wait(_SECONDS_BETWEEN_LOOKS)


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


def _visible_gpus() -> list[str]:
    """As `CUDA_VISIBLE_DEVICES` would name them. Found without torch, which takes seconds to import."""
    if (listed := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return [device for device in listed.split(",") if device.strip() not in ("", "-1", "NoDevFiles")]
    if not shutil.which("nvidia-smi"):
        return []
    found = subprocess.run(
        ["nvidia-smi", "--query-gpu=index", "--format=csv,noheader"], capture_output=True, text=True
    )
    return [] if found.returncode else found.stdout.split()
