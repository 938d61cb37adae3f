import json

import pytest

from sarto.configs.errors import InputError
from sarto.configs.schema.values import PRESETS
from sarto.jobs.encoders.files.checks import check_model
from sarto.jobs.encoders.loading import length_limit, load_encoder, load_masked_lm, load_tokenizer
from sarto.jobs.encoders.stock import StockEncoder
from tests.tiny_models import tiny_model
from tests.tiny_tasks import classification_task, fit
from tests.user import User

CODE = """
import pathlib
from transformers import BertConfig, BertForMaskedLM, BertForSequenceClassification, BertModel

pathlib.Path({witness!r}).touch()

class OwnConfig(BertConfig):
    model_type = {model_type!r}

class OwnModel(BertModel):
    config_class = OwnConfig

class OwnForMaskedLM(BertForMaskedLM):
    config_class = OwnConfig

class OwnForSequenceClassification(BertForSequenceClassification):
    config_class = OwnConfig
"""
CLASSES = ("Config", "Model", "ModelForMaskedLM", "ModelForSequenceClassification")


def with_own_code(folder, model_type="own", where="own"):
    """Its code leaves the file `ran` beside the folder."""
    file = tiny_model(folder) / "config.json"
    (folder / "own.py").write_text(CODE.format(witness=str(folder.parent / "ran"), model_type=model_type))
    table = {f"Auto{name}": f"{where}.Own{name.replace('ModelFor', 'For')}" for name in CLASSES}
    file.write_text(json.dumps(json.loads(file.read_text()) | {"model_type": model_type, "auto_map": table}))
    return folder


@pytest.mark.parametrize("load", [load_masked_lm, load_tokenizer, length_limit])
def test_no_code_runs_unasked(tmp_path, load):
    with pytest.raises(InputError, match="SARTO_TRUST_REMOTE_CODE=1"):
        load(with_own_code(tmp_path / "model"))
    assert not (tmp_path / "ran").exists()


def test_a_base_with_code_is_refused_or_warned_of(tmp_path):
    with pytest.raises(InputError, match=r"runs only with .* `trust_remote_code: true`"):
        check_model(with_own_code(tmp_path / "a"), "a", trusted=False)
    assert "class is used instead" in check_model(with_own_code(tmp_path / "b", "bert"), "b", False)[0]
    with pytest.raises(InputError, match="takes its code from some/where"):
        check_model(with_own_code(tmp_path / "c", where="some/where--own"), "c", trusted=True)
    with pytest.raises(InputError, match=r"lacks other\.py"):
        check_model(with_own_code(tmp_path / "d", where="other"), "d", trusted=True)
    assert not (tmp_path / "ran").exists()


@pytest.mark.slow
def test_trusted_code_is_run_as_written_and_saved_with_the_model(tmp_path, monkeypatch):
    monkeypatch.setenv("SARTO_TRUST_REMOTE_CODE", "1")
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path / "modules"))
    monkeypatch.syspath_prepend(tmp_path)  # Restores the path, which transformers adds to.
    load_masked_lm(with_own_code(tmp_path / "model", "bert")).save_masked_lm(tmp_path / "out")
    saved = load_masked_lm(tmp_path / "out")
    assert (type(saved), type(saved.stock).__name__) == (StockEncoder, "OwnForMaskedLM")
    fit(classification_task(tmp_path / "data")[0], tmp_path / "model", tmp_path / "trial", epochs=1)
    assert type(load_encoder(tmp_path / "trial/out", "text").stock).__name__ == "OwnForSequenceClassification"


@pytest.mark.slow
def test_the_setting_lets_a_job_run_the_code(tmp_path):
    user = User(tmp_path)
    user.env["HF_MODULES_CACHE"] = str(tmp_path / "modules")
    with_own_code(tmp_path / "model")
    recipe = {
        "corpora": {"c": {"domains": {"d": str(PRESETS / "demo/minutes.txt")}}},
        "encoders": {
            "e": {"base": "./model", "trust_remote_code": True, "vocab": {"corpus": "c", "new_terms": 3}}
        },
    }
    user.sarto("run", user.write(recipe))
    model = user.workspace / "recipe/encoders/e"
    assert json.loads((model / "config.json").read_text())["architectures"] == ["OwnForMaskedLM"]
    assert (model / "own.py").is_file()
