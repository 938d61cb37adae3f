"""Real models on real Ray."""

import json

import pytest

from sarto.configs.schema.training import Training
from sarto.jobs.runtime.context import Context
from sarto.jobs.runtime.monitor import Monitor
from sarto.jobs.stages.search.winner import TrialSettings
from sarto.jobs.stages.trial.training import train
from sarto.slurm.in_job.allocation import Allocation
from tests.jobs.ray_cluster.offline import as_a_task
from tests.jobs.sweep.inputs import small_task
from tests.tiny_models import tiny_model

TRAINING = {"epochs": 2, "batch_size": 8, "lr": 3e-3}

RUN_ALL = """
from sarto.jobs.stages.trial.stage import run_all
result = {}
run_all(given, lambda context, error: result.update({context.name: error and str(error)}))
"""


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    return {"task": small_task(folder), "encoder": tiny_model(folder / "encoder")}


def context_in(folder, settings, inputs, allocation=None):
    (folder / "out").mkdir(parents=True)
    monitor = Monitor(folder / "progress.json")
    typed = TrialSettings(**{"seed": 1, **settings})
    return Context(folder.name, typed, inputs, folder, allocation or Allocation(), monitor)


@pytest.mark.slow
def test_a_reused_worker_trains_what_a_plain_call_does_and_one_failure_spares_the_rest(tmp_path, inputs):
    contexts = [
        context_in(tmp_path / "first", {"training": TRAINING}, inputs),
        context_in(tmp_path / "broken", {"training": {**TRAINING, "precision": "fp16"}}, inputs),
        context_in(tmp_path / "last", {"training": TRAINING, "seed": 2}, inputs),
    ]
    ended = as_a_task(RUN_ALL, contexts)
    assert "`precision: fp16` needs a GPU" in ended.pop("broken")
    assert ended == {"first": None, "last": None}

    plain = context_in(tmp_path / "plain", {"training": TRAINING, "seed": 2}, inputs)
    train(plain, Training(**TRAINING), inputs["encoder"], plain.out)
    first, last, expected = (
        (context.out / "model.safetensors").read_bytes() for context in (*contexts[::2], plain)
    )
    assert first != last == expected
    log = (contexts[2].record / "trial.log").read_text()
    assert log.startswith("host=")
    assert "\nstep 12 of 12: loss " in log
    assert log.count(", on dev: ") == TRAINING["epochs"]
    assert json.loads((contexts[2].scratch / "progress.json").read_text())["total"] == 12


@pytest.mark.gpu
def test_two_trials_share_a_gpu(tmp_path, inputs):
    allocation = Allocation(cpus=2, gpus_per_node=1, gpus_per_trial=0.5)
    contexts = [context_in(tmp_path / name, {"training": TRAINING}, inputs, allocation) for name in "ab"]
    assert as_a_task(RUN_ALL, contexts) == {"a": None, "b": None}
