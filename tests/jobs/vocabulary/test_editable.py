import json

import pytest
import transformers

from sarto.configs.errors import InputError
from sarto.configs.loading.load import load_recipe, load_site
from sarto.jobs.encoders.loading import load_tokenizer
from sarto.jobs.vocabulary.editable import IN_PYTHON
from sarto.jobs.vocabulary.spec import read_spec
from sarto.launcher.submit import dry_run
from sarto.launcher.submit.launch import intend, launch
from sarto.launcher.workspace.runs import Workspace
from tests.tiny_models import tiny_phobert


@pytest.fixture(scope="module")
def phobert(tmp_path_factory):
    return tiny_phobert(tmp_path_factory.mktemp("phobert"))


@pytest.mark.parametrize(("setting", "more"), [("vocab", {"new_terms": 1}), ("trim", {}), ("scratch", {})])
def test_a_tokenizer_in_python_is_refused_before_anything_is_queued(phobert, tmp_path, setting, more):
    (tmp_path / "text.txt").write_text("Some text.")
    encoders = {
        "trained": {"base": str(phobert), "pretrain": {"corpus": "text"}},
        "changed": {"base": "trained", setting: {"corpus": "text", **more}},
    }
    recipe = {"corpora": {"text": {"domains": {"all": "text.txt"}}}, "encoders": encoders}
    (tmp_path / "recipe.yaml").write_text(json.dumps(recipe))
    intent = intend(load_recipe(tmp_path / "recipe.yaml"), load_site("local"), Workspace(tmp_path / "runs"))
    message = f"encoders.changed.{setting}: .*PhobertTokenizer .* Remove `{setting}`"
    for start in (dry_run.show, launch):
        with pytest.raises(InputError, match=message):
            start(intent)
    assert not list(intent.workspace.store.path.glob("jobs/*"))


def test_a_job_refuses_it_too(phobert):
    with pytest.raises(InputError, match="PhobertTokenizer is written in Python"):
        read_spec(load_tokenizer(phobert), "trim")


def test_the_tokenizers_that_are_refused_by_name_are_still_written_in_python():
    classes = [getattr(transformers, f"{name}Tokenizer") for name in IN_PYTHON]
    assert [kind for kind in classes if issubclass(kind, transformers.TokenizersBackend)] == []
