import random

import numpy as np
import pytest
from scipy import stats
from seqeval import metrics as seqeval
from sklearn import metrics as sklearn

from sarto.configs.schema.reading import Reading
from sarto.corpus.labelled.spans import bio_tags
from sarto.corpus.readers import read_tagged
from sarto.jobs.tasks.kinds import TASK_KINDS
from tests.synthetic_tasks import tagged_rows

NER = TASK_KINDS["ner"]
CLASSES = TASK_KINDS["classification"]
MULTILABEL = TASK_KINDS["multilabel"]
REGRESSION = TASK_KINDS["regression"]
LABELS = ["a", "absent", "b", "never answered"]


@pytest.fixture
def classified():
    draw = random.Random(0)
    gold = draw.choices(["a", "b", "never answered", "not in train"], [8, 4, 1, 1], k=300)
    return gold, [g if g in "ab" and draw.random() < 0.7 else draw.choice("ab") for g in gold]


def test_class_scores_are_scikit_learns(classified):
    scores = CLASSES.score(LABELS, *classified)
    expected = sklearn.classification_report(*classified, output_dict=True, zero_division=0)
    assert scores["accuracy"] == pytest.approx(expected["accuracy"])
    assert scores["macro_f1"] == pytest.approx(expected["macro avg"]["f1-score"])
    assert scores["weighted_f1"] == pytest.approx(expected["weighted avg"]["f1-score"])
    names = [*LABELS, "not in train"]
    expected["absent"] = {"precision": 0, "recall": 0, "f1-score": 0, "support": 0}
    for name, found in zip(names, scores["classes"], strict=True):
        assert list(found.values()) == pytest.approx([name, *expected[name].values()])
    assert scores["confusion"] == sklearn.confusion_matrix(*classified, labels=names).tolist()


def test_tallies_give_the_same_scores(classified):
    scores = CLASSES.score(LABELS, *classified)
    found = CLASSES.tally(LABELS, *classified).figures()
    for metric in ("accuracy", "weighted_f1", "macro_f1", "micro_f1"):
        assert found[metric] == pytest.approx(scores[metric])


def check_against_seqeval(labels, gold):
    draw = random.Random(0)
    tags = bio_tags(labels)
    answers = [[draw.choice(tags) if draw.random() < 0.1 else tag for tag in row] for row in gold]
    scores = NER.score(labels, gold, answers)
    expected = seqeval.classification_report(gold, answers, output_dict=True, zero_division=0)
    assert 0.1 < scores["micro_f1"] < 0.9
    assert scores["accuracy"] == pytest.approx(seqeval.accuracy_score(gold, answers))
    assert scores["weighted_f1"] == pytest.approx(expected["weighted avg"]["f1-score"])
    for average in ("micro", "macro"):
        found = [scores[f"{average}_{part}"] for part in ("precision", "recall", "f1")]
        assert found == pytest.approx(list(expected[f"{average} avg"].values())[:3])
    assert len(scores["classes"]) == len(expected) - 3
    for label, *found in (entry.values() for entry in scores["classes"]):
        assert found == pytest.approx(list(expected[label].values()))


def test_entity_scores_are_seqevals_also_for_a_type_that_train_lacks():
    check_against_seqeval(["LOC", "ORG-PA"], [row["tags"] for row in tagged_rows(200, 0)])


@pytest.mark.parametrize("file", ["WN_dev.tsv", "ADG_dev.tsv"])
def test_entity_scores_on_kind_are_seqevals(real_data, file):
    gold = [list(sentence.tags) for sentence in read_tagged(real_data / "kind" / file, Reading())]
    check_against_seqeval(["LOC", "ORG", "PER"], gold)


def test_text_without_entities_scores_zero():
    assert NER.score(["PER"], [["O"]], [["O"]])["micro_f1"] == 0


def test_multilabel_scores_are_scikit_learns():
    gold, answers = np.random.default_rng(0).random((2, 300, 4)) < [0.5, 0.3, 0.05, 0.02]
    answers[:, 3] = False  # A label that train lacks.
    both = (MULTILABEL.decode("abcz", rows, rows) for rows in (gold, answers))
    scores = MULTILABEL.score("abc", *both)
    for average in ("macro", "micro", "weighted"):
        assert scores[f"{average}_f1"] == pytest.approx(sklearn.f1_score(gold, answers, average=average))
    assert scores["accuracy"] == pytest.approx(sklearn.accuracy_score(gold, answers))
    expected = sklearn.precision_recall_fscore_support(gold, answers, zero_division=0)
    np.testing.assert_allclose([list(one.values())[1:] for one in scores["classes"]], np.transpose(expected))


def test_regression_scores_are_scipys_and_scikit_learns_also_on_resampled_rows_with_ties():
    draw = np.random.default_rng(0)
    gold = draw.integers(1, 6, 200) + 1e6
    answers, drawn = (gold + draw.normal(size=200)).round(1), draw.integers(200, size=200)
    resampled = REGRESSION.tally([], gold, answers).figures(np.bincount(drawn, minlength=200)[:, None])
    for found, rows in ((REGRESSION.score([], gold, answers), ...), (resampled, drawn)):
        both = gold[rows], answers[rows]
        assert found["pearson"] == pytest.approx(stats.pearsonr(*both).statistic)
        assert found["spearman"] == pytest.approx(stats.spearmanr(*both).statistic)
        assert found["mae"] == pytest.approx(sklearn.mean_absolute_error(*both))
        assert found["rmse"] == pytest.approx(sklearn.root_mean_squared_error(*both))
    constant = REGRESSION.score([], gold, [0.1] * 200)
    assert (constant["pearson"], constant["spearman"]) == (0, 0)


def test_a_vote_takes_each_label_alone_and_a_regressions_median():
    members = np.array([[[0.9, 0.1, 0.6]], [[0.2, 0.8, 0.7]]])
    assert MULTILABEL.decode("abc", MULTILABEL.vote(members, "x"), "x") == [["a", "c"]]
    assert REGRESSION.vote(np.array([[[1.0]], [[90.0]], [[2.0]]]), "x").tolist() == [[2]]


@pytest.mark.parametrize("balance", ["none", "sqrt", "balanced"])
def test_the_multilabel_loss_is_torchs_with_the_odds_as_positive_weights(balance):
    import torch

    targets = np.array([[1, 0], [0, 0], [0, 1], [0, 1], [0, 0]], dtype=np.float32)
    logits, weights = torch.linspace(-2, 2, 10).reshape(5, 2), MULTILABEL.loss_weights(targets, 2, balance)
    odds = torch.tensor({"none": [1, 1], "sqrt": [2, 1.5**0.5], "balanced": [4, 1.5]}[balance])
    ours = MULTILABEL.loss(logits, torch.tensor(targets), torch.tensor(weights))
    theirs = torch.nn.BCEWithLogitsLoss(pos_weight=odds)(logits, torch.tensor(targets))
    assert ours / MULTILABEL.total_weight(targets, weights) == pytest.approx(theirs)
