from collections import Counter

import numpy as np
import pytest

from sarto.corpus.labelled.spans import bio_tags, to_bio
from sarto.jobs.models.ensemble import combine, greedy, mean
from sarto.jobs.tasks.kinds import TASK_KINDS

NER = TASK_KINDS["ner"]
CLASSES = TASK_KINDS["classification"]
TYPES = ["LOC", "PER"]
TAGS = bio_tags(TYPES)


def random_members(count, rows, columns):
    return list(np.random.default_rng(count).dirichlet(np.ones(columns), (count, rows)).astype(np.float32))


@pytest.mark.parametrize("count", [1, 2, 5, 6, 40])
def test_a_vote_is_the_mode_and_a_tie_goes_to_the_earliest_member(count):
    members = random_members(count, 500, 4)
    shares = combine("vote", CLASSES, members, [1] * count, [""] * 500)
    # A Counter lists equal counts in the order in which it first met them.
    expected = [Counter(votes).most_common(1)[0][0] for votes in np.argmax(members, axis=2).T.tolist()]
    assert shares.argmax(axis=1).tolist() == expected
    assert shares.sum(axis=1) == pytest.approx(1)


def test_a_mean_lets_one_sure_member_outweigh_two_unsure_ones():
    members = [np.array([[0.55, 0.45]]), np.array([[0.55, 0.45]]), np.array([[0.1, 0.9]])]
    assert combine("mean", CLASSES, members, [1, 1, 1], [""])[0] == pytest.approx([0.4, 0.6])
    assert combine("vote", CLASSES, members, [1, 1, 1], [""])[0] == pytest.approx([2 / 3, 1 / 3])


@pytest.mark.parametrize("method", ["vote", "mean"])
@pytest.mark.parametrize("count", [2, 3, 6])
def test_entities_are_always_valid_spans(method, count):
    sentences = [["w"] * 6] * 200
    combined = combine(method, NER, random_members(count, 1200, len(TAGS)), [1] * count, sentences)
    assert all(to_bio(tags) == tags for tags in NER.decode(TYPES, combined, sentences))


@pytest.mark.parametrize(
    ("members", "expected"),
    [
        (["B-PER I-PER O", "B-LOC O O", "B-PER I-PER B-LOC"], "B-PER I-PER O"),
        (["B-PER O O", "O B-LOC I-LOC"], "B-PER O O"),
        # Word by word, this would be O I-PER O.
        (["O O O", "O B-LOC O", "B-PER I-PER O", "B-PER I-PER O"], "B-PER I-PER O"),
    ],
)
def test_an_entity_vote_follows_most_members(members, expected):
    probabilities = [np.eye(len(TAGS))[[TAGS.index(tag) for tag in tags.split()]] for tags in members]
    combined = combine("vote", NER, probabilities, [1] * len(members), [["w"] * 3])
    assert NER.decode(TYPES, combined, [["w"] * 3]) == [expected.split()]


def test_greedy_joins_members_that_mend_each_other_and_leaves_out_one_that_harms():
    def member(*right):
        return np.array([[p, 1 - p] for p in right])

    def accuracy(probabilities):
        return (probabilities.argmax(axis=1) == 0).mean()

    members = [member(0.1, 0.1, 0.1), member(0.9, 0.9, 0.4), member(0.4, 0.4, 0.9)]
    weights = greedy(members, accuracy)
    assert weights == [0, 1, 1]
    assert accuracy(mean(members, weights)) == 1
