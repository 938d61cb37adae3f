"""Runs in states that are slow to reach, stored by the code that jobs use.

The test's own process stands for every live job.
"""

import io
import socket
import time
from dataclasses import asdict, replace

from rich.console import Console

from sarto.configs.schema.recipe import Recipe
from sarto.jobs.runtime.job import Job, Orders, Verdict
from sarto.jobs.runtime.monitor import PROGRESS, Monitor
from sarto.jobs.runtime.provenance import provenance
from sarto.jobs.stages.kinds import KINDS
from sarto.jobs.sweep.ledger import LEDGER_FILE, Entry, write_ledger
from sarto.launcher.backends.local import this_process
from sarto.launcher.monitor.status.snapshot import take_status
from sarto.launcher.monitor.status.view import run_view
from sarto.launcher.workspace.runs import Workspace
from sarto.slurm.submit.request import Shape
from tests.bare_stages import bare_stage


class StoredRun:
    def __init__(self, folder, *stages, name="stored"):
        self.workspace = Workspace(folder)
        self.store, self.run = self.workspace.store, self.workspace.save_run(Recipe(name=name), stages, {})

    def job(self, *stages, slurm_id=None):
        job = Job(self.store.path / "jobs" / stages[0].key)
        steps = tuple(KINDS[stage.kind].step(stage) for stage in stages)
        job.create(Orders(stages[0].name, steps, Shape(), None, None, 60, 1800, 3))
        if slurm_id:
            job.note_submission(backend="slurm", name="sarto", ids=[slurm_id], held=False)
        else:
            job.note_submission(backend="local", host=socket.gethostname(), processes=[this_process()] * 2)
        return job

    def monitor(self, stage):
        self.store.scratch(stage).mkdir(parents=True, exist_ok=True)
        return Monitor(self.store.scratch(stage) / PROGRESS)

    def publish(self, stage):
        (self.store.scratch(stage) / "out").mkdir(parents=True)
        self.store.publish(stage, provenance(self.store.scratch(stage)) | {"seconds": 2})

    def ledger(self, stage, entries):
        self.monitor(stage).progress(1, len(entries), "trials")
        write_ledger(self.store.scratch(stage) / LEDGER_FILE, entries)

    def status(self):
        return take_status([self.run])[0]

    def stages(self, *keys):
        return [tuple(stage[key] for key in keys) for stage in self.status()["stages"]]

    def lines(self, **options):
        return printed(run_view(self.status(), **options))


def printed(view):
    """Its lines, with single spaces."""
    Console(file=(text := io.StringIO()), width=300, markup=False).print(view)
    return [" ".join(line.split()) for line in text.getvalue().splitlines() if line.strip()]


def start(job, restart=0):
    (attempt := job.attempt(f"1.{restart}")).write("task-0", {"task": 0, "started": time.time()})
    return attempt


def end(attempt, *verdict):
    attempt.write("verdict", asdict(Verdict(*verdict)))


def fail(attempt, stage, message):
    failure = {"entry": stage.entry, "task": 0, "kind": "error", "fatal": False, "message": message}
    attempt.write(f"failure-{stage.key}", failure)


def cancel(job):
    job.cancelled.touch()
    job.note_submission(over=True)


def seeds(count):
    return [bare_stage(f"finetune/main/bert-seed{n}", "trial", n) for n in range(1, count + 1)]


def sweep(metric=None):
    stage = bare_stage("search/main", "search", 0, task="t", group="main", encoders=["mbert", "xlmr"])
    return replace(stage, family="main", settings={"training": {"metric": metric}})


def trial(number, state, *scores, error=None):
    """The encoders take turns, and all else is the same."""
    curve = tuple({"epoch": epoch, "score": score} for epoch, score in enumerate(scores, 1))
    return Entry(number, {"lr": 3e-5}, (number - 1) % 2, state, curve, error, max(scores, default=None))
