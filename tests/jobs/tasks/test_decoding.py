import math
from itertools import product

import numpy as np
import pytest

from sarto.corpus.labelled.spans import bio_tags, to_bio
from sarto.jobs.tasks.kinds import TASK_KINDS

NER = TASK_KINDS["ner"]
TYPES = ["LOC", "ORG-PA"]
TAGS = bio_tags(TYPES)


def test_tags_are_the_likeliest_of_all_valid_sequences():
    random = np.random.default_rng(0)
    sentences = [["w"] * length for length in [0, 1, 2, 3, 4] * 8]
    parts = [random.dirichlet(np.ones(len(TAGS)), len(words)) for words in sentences]
    answers = NER.decode(TYPES, np.concatenate(parts), sentences)
    for part, answer in zip(parts, answers, strict=True):
        valid = [list(tags) for tags in product(TAGS, repeat=len(part)) if to_bio(tags) == list(tags)]
        likelihoods = [
            math.prod(row[TAGS.index(t)] for row, t in zip(part, tags, strict=True)) for tags in valid
        ]
        assert answer == valid[np.argmax(likelihoods)]


def test_certainty_of_an_invalid_tag_still_gives_valid_spans():
    [tags] = NER.decode(TYPES, np.eye(len(TAGS))[[0, 2, 4]], [["a", "b", "c"]])
    assert to_bio(tags) == tags


def test_rows_that_do_not_match_the_words_are_refused():
    with pytest.raises(ValueError, match="2 rows of probabilities for 3"):
        NER.decode(TYPES, np.eye(len(TAGS))[:2], [["a", "b", "c"]])
