"""A tokenizer's ids, many times faster: each distinct word is tokenised once.

That is right only where a word's ids do not depend on its neighbours. It holds for the usual tokenizers and
ordinary words, and is checked on the text itself: what fails a check goes to the tokenizer whole.
"""

from array import array
from itertools import chain, filterfalse

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sarto.corpus.text.scanning import matches, slices, unsliced
from sarto.corpus.tokens.reference import Reference

_CACHE_BYTES = 380_000_000
"""About two million words, or fewer in a script without spaces."""
_ENTRY_BYTES = 150
_CHECK_ONE_IN = 256
_CHECK_AT_LEAST = 32

# A word here is what runs from one space, or the start of a text, to just before the next space.
_WITH_ODD_SPACE = r"^ $|(?s:.)[\pZ\p{Cc}]|^[^ \PZ]|^\p{Cc}"
_EDGE = r"""[0-9A-Za-zÀ-ž.,;:!?()'"%/«»“”’–-]"""
_WITH_PLAIN_EDGES = rf"^ ?{_EDGE}(?:.*{_EDGE})?$"
_NEIGHBOUR = "a"
_DEPENDS = array("i", [-1]).tobytes()
"""Stands for the ids of a word that depends on its neighbours."""


class WordTokenizer:
    """What it returns depends on the texts alone, not on what it has seen before."""

    def __init__(self, tokenizer: Reference) -> None:
        self._reference = tokenizer.packed_ids
        self.highest_id = tokenizer.highest_id
        self._known: dict[str, bytes] = {}
        self._known_bytes = 0
        # ModernBERT has tokens for runs of spaces. A text with such a run never takes the shortcut.
        self._tokens_span_words = any(
            (" " in token.content and "  " not in token.content) or (token.rstrip and not token.special)
            for token in tokenizer.added
        )

    def encode(self, texts: pa.StringArray) -> tuple[pa.ListArray, int]:
        """Texts' ids, without special tokens, and how many of the texts the shortcut could not do."""
        if not self._tokens_span_words:
            ids, slow = self._by_words(texts)
            count = min(len(texts), max(_CHECK_AT_LEAST, len(texts) // _CHECK_ONE_IN))
            sample = np.linspace(0, len(texts) - 1, count).astype(np.int64)
            if ids.take(sample).equals(self._whole(texts.take(sample))):
                return ids, slow
        return self._whole(texts), len(texts)

    def _by_words(self, texts: pa.StringArray) -> tuple[pa.ListArray, int]:
        data, offsets = unsliced(texts)
        is_cut = np.append(data == ord(" "), True)
        is_cut[offsets] = True
        cuts = np.flatnonzero(is_cut)
        words = pc.dictionary_encode(slices(data, cuts))
        by_word = _lists(self._look_up(words.dictionary.to_pylist())).take(words.indices)
        starts = by_word.offsets.to_numpy()[np.searchsorted(cuts, offsets)]
        ids = pa.ListArray.from_arrays(starts, by_word.values)

        slow = np.unique(np.searchsorted(starts, np.flatnonzero(ids.values.to_numpy() < 0), side="right") - 1)
        if len(slow):
            rows = np.arange(len(texts))
            rows[slow] = len(texts) + np.arange(len(slow))
            ids = pa.concat_arrays([ids, self._whole(texts.take(slow))]).take(rows)
        return ids, len(slow)

    def _look_up(self, words: list[str]) -> list[bytes]:
        if self._known_bytes > _CACHE_BYTES:
            self._known, self._known_bytes = {}, 0
        new = list(filterfalse(self._known.__contains__, words))
        ids = self._learn(new)
        self._known.update(zip(new, ids, strict=True))
        self._known_bytes += _ENTRY_BYTES * len(new) + 2 * sum(map(len, new)) + sum(map(len, ids))
        return list(map(self._known.__getitem__, words))

    def _learn(self, words: list[str]) -> list[bytes]:
        """Words' ids. Unusual edges, which a normaliser may drop or merge, are tried in context too."""
        ids = self._reference(words)
        column = pa.array(words, pa.string())
        unusual = np.flatnonzero(~matches(column, _WITH_PLAIN_EDGES)).tolist()
        before, after = self._reference([_NEIGHBOUR, f" {_NEIGHBOUR}"])
        inner = [words[i].startswith(" ") for i in unusual]
        contexts = [
            f"{_NEIGHBOUR * inside}{words[i]} {_NEIGHBOUR}" for i, inside in zip(unusual, inner, strict=True)
        ]
        for i, inside, together in zip(unusual, inner, self._reference(contexts), strict=True):
            if together != before * inside + ids[i] + after:
                ids[i] = _DEPENDS
        for i in np.flatnonzero(matches(column, _WITH_ODD_SPACE)).tolist():
            ids[i] = _DEPENDS
        return ids

    def _whole(self, texts: pa.StringArray) -> pa.ListArray:
        return _lists(self._reference(texts.to_pylist()))


def _lists(packed: list[bytes]) -> pa.ListArray:
    offsets = np.cumsum(np.fromiter(chain([0], map(len, packed)), dtype=np.int64)) // 4
    return pa.ListArray.from_arrays(offsets.astype(np.int32), np.frombuffer(b"".join(packed), dtype=np.int32))
