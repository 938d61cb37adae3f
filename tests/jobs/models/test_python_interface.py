"""Loaded models, on lists, columns and data frames."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.metrics import accuracy_score

from sarto.configs.errors import InputError
from sarto.jobs.models.text_input import checked_input
from sarto.launcher import api
from tests.jobs.models.predicting import LABELS, ROWS, column, sarto

pytestmark = pytest.mark.usefixtures("in_a_folder_with_small_batches")


def test_a_loaded_model_needs_its_weights_no_more(models, tmp_path):
    model = api.load_model(export := api.export(models.plain, tmp_path / "export"))
    (export / "linear.safetensors").unlink()
    assert (model.kind, model.labels) == ("classification", ["no", "yes"])
    assert model.predict(["good", "bad"]) == api.predict(model, ["good", "bad"])
    assert model.predict(["good", "bad"]) == api.predict(models.plain, ["good", "bad"])
    assert model.evaluate(models.file) == json.loads(
        sarto("evaluate", models.plain, models.file, "--json").stdout
    )


def test_columns_and_data_frames_give_an_answer_for_each_row(models):
    from datasets import Dataset

    model, data = api.load_model(models.plain), {"note": ["bad"] * 3, "words": ["good", "bad", "good good"]}
    frame, table, expected = pd.DataFrame(data, index=[9, 3, 5]), pa.table(data), model.predict(data["words"])
    assert column(expected, "label") == ["yes", "no", "yes"]
    for given in (frame, table, data, Dataset.from_dict(data)):
        assert model.predict(given) == model.predict(given["words"]) == expected
    assert model.predict(np.array(data["words"])) == expected
    assert column(api.predict(model, frame, columns={"text": "note"}), "label") == ["no"] * 3
    assert model.predict(frame[:0]) == []

    gold = ["yes", "yes", "yes"]
    scores = api.evaluate(models.plain, frame.assign(truth=gold), columns={"label": "truth"})
    assert scores["accuracy"] == accuracy_score(gold, column(expected, "label"))


@pytest.mark.parametrize(
    ("given", "problem"),
    [
        (pd.DataFrame({"a": ["good"], "b": ["bad"]}), r"^the data frame: cannot tell which is the text"),
        (pd.DataFrame([["good", "bad"]], columns=["text", "text"]), "distinct names"),
        ({"first": "good"}, "'first' is not a column"),
        ({"text": ["good"], "id": [1, 2]}, "differ in length"),
        (pd.Series(["good", None]), r"texts\[1\] is not a string"),
        ("good", "one string"),
    ],
)
def test_what_could_be_misread_is_refused(models, given, problem):
    with pytest.raises(InputError, match=problem):
        api.predict(models.plain, given)


def test_a_number_means_a_frames_own_column_of_that_name(models):
    frame = pd.DataFrame([(label, text) for _, text, label in ROWS])
    model = api.load_model(models.plain)
    assert [answer["label"] for answer in model.predict(frame, columns={"text": 1})] == LABELS
    assert model.evaluate(frame, columns={"text": 1, "label": 0})["accuracy"] == 1
    with pytest.raises(InputError):
        model.predict(frame, columns={"text": 2})


def test_half_an_emoji_or_an_odd_object_in_a_data_frame_stops_nothing(models):
    model, texts = api.load_model(models.plain), ["good \ud83d", "bad"]
    data = {"words": texts, "note\ud83d": [["\ud83d"], 1], "pairs": [{(1, 2): 3}, object()]}
    expected = model.predict(["good \ufffd", "bad"])
    assert model.predict(data) == expected
    assert (
        model.predict(pd.DataFrame({"words": ["good", "bad"], "note": texts}, dtype=object))[1] == expected[1]
    )
    assert checked_input(texts[0], False, 0) == "good \ufffd"  # No tokenizer takes the half.
