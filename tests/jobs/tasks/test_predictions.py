import csv
import json

import numpy as np
import pytest

from sarto.configs.errors import SartoError
from sarto.corpus.labelled.spans import bio_tags
from sarto.jobs.tasks.predictions import read_probabilities, read_scores, write_predictions
from tests.synthetic_tasks import built_task, without_labels

ODD = "=1+1\x1b[31m\x9b"
TRAIN = [{"id": "t1", "text": "one", "label": ODD}, {"id": "t2", "text": "two", "label": "b"}]
DEV = [
    {"id": "007", "text": "one", "label": ODD},
    {"id": "x", "text": "three", "label": "b"},
    {"id": "y", "text": "ಕನ್ನಡ", "label": "b"},
]
PROBABILITIES = np.array([[0.9, 0.1], [0.6, 0.4], [0.25, 0.75]])


@pytest.fixture
def task(tmp_path):
    return built_task(tmp_path, train=TRAIN, dev=DEV, test=without_labels(DEV))


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_rows_that_are_not_in_train_are_scored_too(task, tmp_path):
    write_predictions(tmp_path, task, "test", PROBABILITIES)
    write_predictions(tmp_path, task, "dev", PROBABILITIES)
    scores = read_scores(tmp_path)
    assert scores["test"] is None
    assert (scores["dev"]["accuracy"], scores["dev"]["seen_in_train"]) == (pytest.approx(2 / 3), 1)
    assert (scores["dev"]["unseen"]["accuracy"], scores["dev"]["unseen"]["rows"]) == (0.5, 2)


def test_predictions_keep_their_ids_and_their_labels_stay_text(task, tmp_path):
    write_predictions(tmp_path, task, "test", PROBABILITIES)
    assert (read_probabilities(tmp_path, "test") == PROBABILITIES.astype(np.float32)).all()
    rows = lines(tmp_path / "predictions/test.jsonl")
    assert rows[0] == {"id": "007", "label": ODD, "probability": 0.9, "text": "one"}
    assert [row["id"] for row in rows] == ["007", "x", "y"]
    with (tmp_path / "predictions/test.csv").open() as file:
        assert list(csv.reader(file))[1] == ["007", r"'=1+1\x1b[31m\x9b", "0.9", "one"]
    text = (tmp_path / "predictions/test.jsonl").read_text()
    assert "ಕನ್ನಡ" in text
    assert "\x9b" not in text


def test_entities_have_offsets_into_the_text(tmp_path):
    rows = [{"tokens": ["Il", "Comune", "di", "Pisa", "paga"], "tags": ["O", "B-ORG", "I-ORG", "I-ORG", "O"]}]
    task = built_task(tmp_path, train=rows, dev=rows)
    answer = [bio_tags(["ORG"]).index(tag) for tag in ["O", "O", "O", "B-ORG", "O"]]
    write_predictions(tmp_path, task, "dev", np.eye(3)[answer])
    scores = read_scores(tmp_path)["dev"]
    [row] = lines(tmp_path / "predictions/dev.jsonl")
    spans = [row["text"][entity["start"] : entity["end"]] for entity in row["entities"] + row["gold"]]
    assert spans == ["Pisa", "Comune di Pisa"]
    assert (scores["micro_f1"], scores["unseen"]) == (0, None)


def test_a_diverged_model_is_not_scored(task, tmp_path):
    with pytest.raises(SartoError, match="diverged"):
        write_predictions(tmp_path, task, "dev", PROBABILITIES * np.nan)


def test_probabilities_of_other_rows_are_not_stored(task, tmp_path):
    with pytest.raises(ValueError, match="6 rows of probabilities for 3 texts"):
        write_predictions(tmp_path, task, "test", np.tile(PROBABILITIES, (2, 1)))
