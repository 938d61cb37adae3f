"""The preset `accurate`, with nothing overridden but its files and its encoder."""

import pytest

from sarto.configs.loading.load import load_recipe
from sarto.launcher.report.gather import gather
from tests.computed_run import computed_run
from tests.synthetic_tasks import labelled_rows, task_files
from tests.tiny_models import tiny_model


@pytest.mark.slow
def test_one_file_gives_a_stack_that_chose_nothing_on_dev(tmp_path):
    train = task_files(tmp_path, train=labelled_rows("abc", 100, 1))["train"]
    overrides = [f"tasks.main.train={train}", f"encoders.base.base={tiny_model(tmp_path / 'tiny')}"]
    results = gather(computed_run(tmp_path / "runs", load_recipe("accurate", overrides)))

    task, pretraining = results["tasks"]["main"], results["pretraining"]["adapted"]
    assert pretraining["sequences"] == 20 * task["splits"]["train"]["rows"]
    models = {model["name"]: model for model in task["models"]}
    assert {name: model["picked_on_dev"] for name, model in models.items()} == {
        name: [] for name in ("encoder", "ngrams", "linear", "final (stack)")
    }
    assert "thresholds" in models["final (stack)"]["picked_out_of_fold"]
    trivial = task["majority"]["scores"]["dev"]["weighted_f1"]
    assert models["final (stack)"]["scores"]["dev"]["weighted_f1"]["mean"] > trivial
