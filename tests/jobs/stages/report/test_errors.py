import csv
import random
from types import SimpleNamespace

import numpy as np
import pytest

from sarto.jobs.stages.report.errors import _Judged, _suspects
from sarto.jobs.tasks.kinds import TASK_KINDS
from sarto.launcher import api

WORDS = {"cats": "purr whiskers kitten", "dogs": "bark puppy leash", "fish": "gills scales pond"}
SWAPPED = {"train": {10: "dogs", 47: "fish"}, "dev": {2: "dogs", 5: "dogs", 6: "cats"}}
"""By line of the file. Line 2 is about cats, line 3 about dogs, and so on in turn."""


def write(folder, split, count):
    draw, rows = random.Random(split), [("text", "label")]
    for line in range(2, count + 2):
        topic = list(WORDS)[(line - 2) % 3]
        text = f"={' '.join(draw.choices(WORDS[topic].split(), k=6))} {split}{line}"
        rows.append((text, SWAPPED[split].get(line, topic)))
    with (folder / f"{split}.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return str(folder / f"{split}.csv")


@pytest.mark.slow
def test_planted_label_errors_are_listed_with_their_lines(tmp_path):
    task = {"train": write(tmp_path, "train", 90), "dev": write(tmp_path, "dev", 30)}
    recipe = {
        "tasks": {"pets": task},
        "finetune": {"ngrams": {"task": "pets", "model": "linear", "folds": 3}},
    }
    run = api.run(api.load_recipe(recipe), "local", workspace=tmp_path / "runs")

    def table(name):
        return list(csv.DictReader((run / f"tables/{name}.pets.csv").read_text("utf-8-sig").splitlines()))

    mistakes = table("mistakes")
    assert {int(row["Line"]): row["Label"] for row in mistakes} == SWAPPED["dev"]
    confidences = [float(row["Confidence"]) for row in mistakes]
    assert confidences == sorted(confidences, reverse=True)
    assert all(row["Text"].startswith("'=") and row["Text"].endswith(f"dev{row['Line']}") for row in mistakes)
    assert {int(row["Line"]): row["Label"] for row in table("mislabelled")} == SWAPPED["train"]
    pairs = [(row["Label"], row["Predicted"], row["Times"]) for row in table("confused")]
    assert pairs == [("dogs", "cats", "2"), ("cats", "dogs", "1")]

    answers = api.predict(
        run / "finetune/ngrams",
        [row["text"] for row in csv.DictReader((tmp_path / "dev.csv").read_text().splitlines())],
    )
    for row in table("coverage"):
        kept = [n + 2 for n, answer in enumerate(answers) if answer["probability"] >= float(row["Threshold"])]
        assert int(row["Answers"]) == len(kept)
        right = 1 - len(SWAPPED["dev"].keys() & kept) / len(kept)
        assert float(row["Accuracy"]) == pytest.approx(100 * right, abs=1e-3)
    assert "training rows that may be mislabelled" in (run / "report.html").read_text()


def test_each_label_of_a_row_is_judged_alone():
    kind = TASK_KINDS["multilabel"].with_thresholds([0.5, 0.2, 0.5])
    found = kind.judge("abc", np.array([[0.75, 0.25, 0.125]]), ["text"], ["text"], [["a", "c", "new"]])
    assert [one[1:4] for one in found] == [
        ("a", "a", 0.75),
        (None, "b", 0.25),
        ("c", None, 0.875),
        ("new", None, 1),
    ]


@pytest.mark.parametrize(
    ("kind", "probabilities", "gold"),
    [
        ("multilabel", [[0.6], [0.3], [0.001], [0.02], [0.04]], [["a"], ["a"], ["a"], [], []]),
        (
            "ner",
            [[1 - p, p, 0] for p in (0.6, 0.3, 0.001, 0.02, 0.04)],
            [["B-a"], ["B-a"], ["B-a"], ["O"], ["O"]],
        ),
    ],
)
def test_a_missed_label_is_suspect_only_if_it_looks_like_those_that_are_absent(kind, probabilities, gold):
    task, kind, found = SimpleNamespace(kind=kind), TASK_KINDS[kind], np.array(probabilities)
    answers = list(kind.judge(["a"], found, [["word"]] * 5, ["word"] * 5, gold))
    absence = kind.usual_absence(["a"], found, gold)
    assert absence == {"a": pytest.approx(0.97)}
    assert [one.row for one in _suspects(_Judged("", task, "", "", "", answers, absence))] == [2]


def test_a_number_is_judged_by_its_error():
    found = TASK_KINDS["regression"].judge((), np.array([[1.5], [2.0]]), "ab", "ab", [4.0, 2.0])
    assert [(one.confidence, one.right) for one in found] == [(2.5, False), (0, True)]
