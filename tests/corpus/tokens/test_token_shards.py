import numpy as np
import pytest

from sarto.corpus.tokens.token_shards import Layout

START, SEP = -1, -2


def arrange(sentences, max_length, join):
    ids = np.array([token for sentence in sentences for token in sentence], dtype=np.int32)
    flat, lengths = Layout(START, SEP, max_length, join).arrange(ids, np.array([len(s) for s in sentences]))
    return [part.tolist() for part in np.split(flat, np.cumsum(lengths))[:-1]]


def test_a_long_sentence_is_cut_and_an_empty_one_passed_over():
    assert arrange([[1], [], [2, 3, 4, 5, 6, 7, 8]], 5, join=False) == [
        [START, 1, SEP],
        [START, 2, 3, 4, SEP],
        [START, 5, 6, 7, SEP],
        [START, 8, SEP],
    ]


@pytest.mark.parametrize("join", [False, True])
def test_no_tokens_give_no_sequences(join):
    assert arrange([[], []], 8, join) == []


def test_joining_equals_a_plain_greedy_loop():
    random = np.random.default_rng(0)
    sentences = [random.integers(0, 99, random.geometric(0.15) - 1).tolist() for _ in range(500)]
    expected = [[START]]
    for sentence in sentences:
        for start in range(0, len(sentence), 14):
            piece = [*sentence[start : start + 14], SEP]
            if len(expected[-1]) + len(piece) > 16:
                expected.append([START])
            expected[-1] += piece
    assert arrange(sentences, 16, join=True) == expected
