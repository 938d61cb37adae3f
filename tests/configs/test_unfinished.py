import pytest

from sarto.configs.errors import InputError
from sarto.configs.loading.load import load_recipe
from sarto.configs.schema.site import Site
from sarto.launcher import api
from sarto.launcher.submit.launch import intend
from sarto.launcher.workspace.runs import Workspace
from tests.user import QUICK


@pytest.fixture
def submitted(tmp_path):
    """The folder of a run of which nothing has finished."""
    intent = intend(load_recipe(QUICK), Site(backend="local"), workspace := Workspace(tmp_path))
    return workspace.save_run(intent.recipe, intent.plan.stages, intent.plan.links).folder


@pytest.mark.parametrize("model", ["ensembles/final", "finetune/ngrams/linear-seed1", "finetune/ngrams"])
def test_an_unfinished_model_is_called_so(submitted, model):
    with pytest.raises(InputError, match=f"{model} is not finished yet.*`sarto status {submitted}`"):
        api.predict(submitted / model, ["a pothole"])


def test_a_mistyped_model_is_not(submitted):
    with pytest.raises(InputError, match="does not exist"):
        api.predict(submitted / "ensembles/finl", ["a pothole"])


def test_a_recipe_that_reads_an_unfinished_output_is_told_so(submitted):
    with pytest.raises(InputError, match="is not finished yet"):
        load_recipe(QUICK, [f"tasks.requests.dev={submitted}/ensembles/final/dev.csv"])
