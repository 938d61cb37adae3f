import json

import pytest
from transformers import pipeline
from typer.testing import CliRunner

from sarto.configs.errors import InputError
from sarto.launcher.cli import app
from tests.conftest import SMALL_MODEL
from tests.tiny_models import tiny_model


def sarto(*arguments):
    result = CliRunner().invoke(app, ["fill-mask", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0
    return result.stdout


@pytest.fixture(scope="module")
def roberta(tmp_path_factory):
    return tiny_model(tmp_path_factory.mktemp("model") / "[bold]\x1b[2J", "roberta")


def test_candidates_equal_the_stock_pipelines_for_a_hub_name_and_a_folder(small_model, roberta):
    text = "The [MASK] of France is [MASK]."
    lines = [json.loads(line) for line in sarto(text, SMALL_MODEL, roberta, "--json", "-k", 3).splitlines()]
    assert [(line["mask"], line["model"]) for line in lines] == [
        (mask, str(model)) for mask in (1, 2) for model in (SMALL_MODEL, roberta)
    ]
    for column, folder in enumerate((small_model, roberta)):
        stock = pipeline("fill-mask", str(folder), top_k=3, device="cpu")
        gaps = stock(text.replace("[MASK]", stock.tokenizer.mask_token))
        for line, expected in zip(lines[column::2], gaps, strict=True):
            assert line["candidates"] == [
                {"word": each["token_str"].strip(), "probability": pytest.approx(each["score"], rel=1e-3)}
                for each in expected
            ]


def test_models_stand_side_by_side_and_their_names_stay_text(roberta, monkeypatch):
    monkeypatch.chdir(roberta.parent)
    shown = sarto("il [MASK] paga", roberta.name, roberta.name)
    assert shown.count("[bold]\\x1b[2J") == 2
    assert [line.count("%") >= 2 for line in shown.splitlines()].count(True) == 5


@pytest.mark.parametrize(
    ("text", "model", "message"),
    [
        ("no gap", None, r"has no \[MASK\]"),
        ("[MASK] \udcff", None, "not valid UTF-8"),
        ("[MASK] <mask>", None, "holds the mask token"),
        ("a [MASK]", "runs/example/encoders/typo", "is not a folder"),
    ],
)
def test_bad_input_is_explained(text, model, message, roberta):
    with pytest.raises(InputError, match=message):
        sarto(text, model or roberta)
