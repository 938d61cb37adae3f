"""Real models on real Ray."""

import json
import pickle
import subprocess
import sys

import pytest

from sarto.configs.task import Task
from sarto.configs.training import Training
from sarto.jobs import linear
from sarto.jobs.finetune.trial import train
from sarto.jobs.monitor import Monitor
from sarto.jobs.task import build_task
from sarto.jobs.work import Work
from sarto.slurm.allocation import Allocation
from tests.jobs.tune.inputs import write_rows
from tests.jobs.tune.offline import offline_network
from tests.tiny_models import tiny_model

TRAINING = {"epochs": 2, "batch_size": 8, "lr": 3e-3}

RUN_ALL = """
from sarto.jobs.tune.stage import run_all
result = {}
run_all(given, lambda work, error: result.update({work.name: error and str(error)}))
"""
SEARCH = """
from sarto.jobs.tune.search import run
result = run(given)
"""


def as_a_task(code, given):
    script = (
        f"import json, pickle, sys\ngiven = pickle.load(sys.stdin.buffer)\n{code}\nprint(json.dumps(result))"
    )
    with offline_network() as offline:
        command = [*offline, sys.executable, "-c", script]
        return json.loads(subprocess.check_output(command, input=pickle.dumps(given)))


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    (folder / "task").mkdir()
    files = {
        split: str(write_rows(folder / f"{split}.tsv", 48, n)) for n, split in enumerate(["train", "dev"])
    }
    build_task(Task(**files), folder / "task")
    return {"task": folder / "task", "encoder": tiny_model(folder / "encoder")}


def work_in(folder, settings, inputs, allocation=None):
    (folder / "out").mkdir(parents=True)
    monitor = Monitor(folder / "progress.json")
    return Work(folder.name, {"seed": 1, **settings}, inputs, folder, allocation or Allocation(), monitor)


def test_a_reused_worker_trains_what_a_plain_call_does_and_one_failure_spares_the_rest(tmp_path, inputs):
    works = [
        work_in(tmp_path / "first", {"training": TRAINING}, inputs),
        work_in(tmp_path / "broken", {"training": {**TRAINING, "precision": "fp16"}}, inputs),
        work_in(tmp_path / "last", {"training": TRAINING, "seed": 2}, inputs),
    ]
    ended = as_a_task(RUN_ALL, works)
    assert "`precision: fp16` needs a GPU" in ended.pop("broken")
    assert ended == {"first": None, "last": None}

    plain = work_in(tmp_path / "plain", {}, inputs)
    options = {"gpu": False, "threads": 1, "monitor": Monitor()}
    train(*inputs.values(), Training(**TRAINING), 2, out=plain.out, scratch=plain.scratch, **options)
    first, last, expected = ((work.out / "model.safetensors").read_bytes() for work in (*works[::2], plain))
    assert first != last == expected
    assert (works[2].record / "trial.log").read_text().startswith("host=")
    assert json.loads((works[2].scratch / "progress.json").read_text())["total"] == 12


@pytest.mark.gpu
def test_two_trials_share_a_gpu(tmp_path, inputs):
    allocation = Allocation(cpus=2, gpus_per_node=1, gpus_per_trial=0.5)
    works = [work_in(tmp_path / name, {"training": TRAINING}, inputs, allocation) for name in "ab"]
    assert as_a_task(RUN_ALL, works) == {"a": None, "b": None}


def test_the_linear_model_is_swept_too(tmp_path, inputs):
    search = {"method": "grid", "early_stopping": "asha", "space": {"linear_c": {"choice": [1e-6, 10, 1e-7]}}}
    work = work_in(tmp_path, {"training": {"model": "linear"}, "search": search}, {"task": inputs["task"]})
    as_a_task(SEARCH, work)
    result = json.loads((work.out / "search.json").read_text())
    assert result["winner"] == 2
    for trial in result["trials"]:
        training = Training(model="linear", **trial["settings"])
        expected = linear.train(inputs["task"], training, 1, out=None, monitor=Monitor())["score"]
        assert (trial["state"], trial["score"], trial["encoder"]) == ("finished", expected, None)
