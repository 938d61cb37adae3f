import shutil
import subprocess
import sys

import pytest

from sarto.configs.errors import InputError, SartoError
from sarto.configs.schema.training import Training
from sarto.jobs.models import linear
from sarto.jobs.models.export import export_model
from sarto.jobs.models.folder import read_model_info
from sarto.jobs.models.loading import load_predictor
from sarto.jobs.runtime.context import Context
from sarto.jobs.runtime.monitor import Monitor
from sarto.jobs.stages.ensemble import KIND, EnsembleSettings
from sarto.jobs.tasks.predictions import inputs_of, read_probabilities, read_scores
from tests.monitors import HeardByStatus
from tests.synthetic_tasks import built_task, labelled_rows, without_labels


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    splits = {"train": labelled_rows("abc", 100, 1), "dev": labelled_rows("abc", 100, 2)}
    return built_task(
        tmp_path_factory.mktemp("task"), **splits, test=without_labels(labelled_rows("abc", 30, 3))
    )


@pytest.fixture(scope="module")
def members(task, tmp_path_factory):
    store = tmp_path_factory.mktemp("store")
    for max_chars in (8, 20, None):
        (out := store / "linear" / str(max_chars)).mkdir(parents=True)
        linear.train(
            task.folder, Training(model="linear", max_chars=max_chars), 1, out=out, monitor=Monitor()
        )
    return [store / "linear" / name for name in ("8", "20", "None")]


def published(task, members, folder, **settings):
    """The ensemble, in a copy of its members' store at another place."""
    inputs = {"task": task.folder} | {f"member.{n}": member for n, member in enumerate(members)}
    context = Context(
        "ensemble/final", EnsembleSettings(**settings), inputs, folder / "scratch", monitor=HeardByStatus()
    )
    context.out.mkdir(parents=True)
    KIND.run(context)
    shutil.copytree(members[0].parent, folder / "store/linear")
    (folder / "store/ensemble").mkdir()
    (folder / "link").symlink_to(context.out.rename(folder / "store/ensemble/key"))
    return folder / "link"


@pytest.mark.parametrize("method", ["vote", "mean", "greedy"])
def test_the_predictor_gives_exactly_the_stored_predictions_also_once_exported(
    task, members, tmp_path, method
):
    folder = published(task, members, tmp_path, method=method)
    texts, stored = inputs_of(task, "test"), read_probabilities(folder, "test")
    assert (load_predictor(folder).probabilities(texts) == stored).all()
    export_model(folder, tmp_path / "exported")
    shutil.rmtree(tmp_path / "store")
    assert (load_predictor(tmp_path / "exported").probabilities(texts) == stored).all()


def test_greedy_is_no_worse_on_dev_than_its_best_member(task, members, tmp_path):
    folder = published(task, members, tmp_path, method="greedy", metric="macro_f1")
    assert read_scores(folder)["dev"]["macro_f1"] >= max(read_scores(m)["dev"]["macro_f1"] for m in members)
    assert read_model_info(folder).settings == {"method": "greedy", "metric": "macro_f1"}


def test_an_ensemble_that_was_copied_without_its_members_says_what_to_do(task, members, tmp_path):
    shutil.copytree(published(task, members, tmp_path, method="vote"), tmp_path / "a/b/copy")
    with pytest.raises(InputError, match="sarto export"):
        load_predictor(tmp_path / "a/b/copy")


def test_members_of_another_task_are_refused(members, tmp_path):
    other = built_task(tmp_path, train=labelled_rows("xyz", 9, 1), dev=labelled_rows("xyz", 9, 2))
    with pytest.raises(SartoError, match="different labels from the task"):
        published(other, members, tmp_path, method="vote")


@pytest.mark.slow
def test_it_needs_no_torch():
    modules = "sarto.jobs.stages.ensemble.stage, sarto.jobs.models.linear"
    code = f"import sys, {modules}; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
