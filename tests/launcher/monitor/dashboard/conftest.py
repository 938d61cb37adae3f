import socket
import time
from dataclasses import dataclass, replace
from functools import partial

import pytest

from sarto.configs.schema.recipe import Recipe
from sarto.jobs.runtime.curves import Curves
from sarto.jobs.runtime.job import Job, Orders
from sarto.jobs.runtime.monitor import PROGRESS, Monitor
from sarto.jobs.stages.kinds import KINDS
from sarto.jobs.sweep.ledger import Entry, write_ledger
from sarto.launcher.backends.local import this_process
from sarto.launcher.monitor.dashboard import app
from sarto.launcher.monitor.dashboard import cluster as cluster_page
from sarto.launcher.monitor.dashboard.access import Tokens
from sarto.launcher.monitor.queue import search
from sarto.launcher.monitor.queue.answers import Answer, Answers, Note
from sarto.launcher.monitor.queue.period import DAY, Period
from sarto.launcher.monitor.queue.snapshot import describe
from sarto.launcher.workspace.runs import Workspace
from sarto.slurm.submit.request import Shape
from tests.bare_stages import bare_stage

ODD = '<img src=x onerror="alert(1)"></pre>\x1b[31m\u202e{{7*7}}'


@dataclass
class Training:
    """A run in mid-course, stored by the code that jobs use. The test's process stands for its jobs.

    Pretraining and a sweep run, a vocabulary has failed, and a trial is blocked by that.
    """

    workspace: Workspace
    odd: str = ODD
    odd_as_text: str = ODD.replace("\x1b", "\\x1b").replace("\u202e", "\\u202e")

    def __post_init__(self):
        store = self.workspace.store
        self.pretrain = bare_stage("pretrain/base", "pretrain", 1, encoder="base")
        search = bare_stage("search/swept", "search", 2, task="topics", group="swept", encoders=["a", "b"])
        search = replace(search, family="swept")
        vocab = bare_stage("vocab/wide", "vocab", 3, encoder="wide")
        labels = {"task": "topics", "group": "main", "encoder": "wide", "seed": 1}
        trial = bare_stage("finetune/main/wide-seed1", "trial", 4, {"encoder": vocab}, **labels)
        self.run = self.workspace.save_run(Recipe(name="live"), [self.pretrain, search, vocab, trial], {})
        self.job = self._job(self.pretrain, Shape(tasks_per_node=2))
        self.job.attempt("1.0").write("task-0", {"task": 0, "started": time.time()})
        self._job(search, Shape())
        failure = {"entry": vocab.entry, "task": 0, "host": "n1", "kind": "error", "fatal": True}
        self._job(vocab, Shape(), over=True).attempt("1.0").write("failure-0", failure | {"message": ODD})

        curve = ({"epoch": 1, "score": 0.5}, {"epoch": 2, "score": 0.625})
        self.run.record(search).mkdir(parents=True)
        (self.run.record(search) / "trial-2.log").write_text("the second trial speaks\n")
        write_ledger(
            store.scratch(search) / "ledger.json",
            [
                Entry(1, {"lr": 3e-5}, 0, "finished", curve, score=0.625),
                Entry(2, {"lr": 0.1}, 1, "failed", error=ODD),
            ],
        )
        self.curves = Curves(self.run.record(self.pretrain))

    def step(self, step, loss):
        self.curves.add(step, loss=loss)
        monitor = Monitor(self.workspace.store.scratch(self.pretrain) / PROGRESS)
        monitor.progress(step, 400, "steps", loss=loss, tokens_per_second=5200.0, gpu_percent=85.0)

    def log(self, text, rank=0):
        with (self.job.folder / f"1_{rank}_log.out").open("a") as file:
            file.write(text + "\n")

    def _job(self, stage, shape, over=False):
        job = Job(self.workspace.store.path / "jobs" / stage.kind)
        job.create(Orders(stage.name, (KINDS[stage.kind].step(stage),), shape, None, None, 60, 1800, 3))
        job.note_submission(
            backend="local", host=socket.gethostname(), processes=[this_process()] * 2, over=over
        )
        return job


@pytest.fixture
def training(tmp_path):
    made = Training(Workspace(tmp_path / "runs"))
    made.step(100, 2.5)
    yield made
    made.curves.close()


@pytest.fixture
def tokens():
    return Tokens(metrics="m" * 32)


@pytest.fixture
def set_queue(monkeypatch):
    """Gives the dashboard a list of jobs for Slurm's answer, whatever Slurm this machine has."""

    def answer_with(jobs, partitions=(), notes: tuple[Note, ...] = ()):
        answers = Answers(Answer(1_000_000, jobs), Answer(0, list(partitions)), Answer(0), list(notes))
        monkeypatch.setattr(cluster_page, "take_snapshot", lambda wanted: describe(answers, wanted, DAY))
        accounted = replace(answers, attempts=Answer(1_000_000, []), period=Period(-DAY))
        for module in (cluster_page, search):
            monkeypatch.setattr(module, "ask_slurm", lambda *_, **__: accounted)

    answer_with([])
    return answer_with


@pytest.fixture
def stranger(training, tokens, set_queue, monkeypatch):
    # On a busy machine, too, each request waits for a fresh reading.
    monkeypatch.setattr(app, "Latest", partial(app.Latest, patience=600))
    return app.create_app(training.workspace, tokens, seconds=0).test_client()


@pytest.fixture
def owner(stranger, tokens):
    client = stranger.application.test_client()
    client.get("/", query_string={"token": tokens.page})
    return client
