"""Dynamic masking. A sequence's mask follows from a key and its position, whichever rank computes it."""

import hashlib
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from sarto.configs.errors import InputError
from sarto.corpus.tokens.order import scramble
from sarto.jobs.encoders.batch import IGNORED, MaskedBatch, starts_of


class WordEdges(NamedTuple):
    """For each id, whether a word begins with that token, and whether one ends with it."""

    begins: np.ndarray
    ends: np.ndarray

    @classmethod
    def of(cls, tokenizer: Any) -> Self:
        """Each token is decoded in the middle of a word, which shows its spaces however they are marked."""
        frame, backend, size = _inner_piece(tokenizer), tokenizer.backend_tokenizer, len(tokenizer)
        before = len(backend.decode([frame]))
        after = len(backend.decode([frame, frame])) - before
        texts = backend.decode_batch([[frame, id_, frame] for id_ in range(size)], skip_special_tokens=False)
        spelt = [text[before:-after] for text in texts]
        begins = np.array([not _is_in_a_word(text[:1]) for text in spelt])
        # A space that is a token by itself belongs to the word after it.
        ends = np.array([not _is_in_a_word(text[-1:]) and text != " " for text in spelt])
        begins[tokenizer.all_special_ids] = ends[tokenizer.all_special_ids] = True
        return cls(begins, ends)

    def first_tokens(self, ids: np.ndarray) -> np.ndarray:
        """For each place, where its word begins. Special tokens keep sequences apart."""
        begins = self.begins[ids] | np.r_[True, self.ends[ids[:-1]]]
        return np.flatnonzero(begins)[np.cumsum(begins) - 1]


def _inner_piece(tokenizer: Any) -> int:
    """A token of letters that joins its neighbours on both sides, as `##a` does."""
    for id_ in range(len(tokenizer) if tokenizer.is_fast else 0):
        once, twice = (tokenizer.backend_tokenizer.decode([id_] * times) for times in (1, 2))
        if twice[len(once) :].isalpha():
            return id_
    raise InputError("The encoder's tokenizer does not show where words end. Remove `whole_word_masking`.")


def _is_in_a_word(character: str) -> bool:
    """A token that holds only some bytes of a character decodes as U+FFFD."""
    return bool(character) and (
        unicodedata.category(character)[0] in "LMN" or character in "\u200c\u200d\ufffd"
    )


@dataclass(frozen=True)
class Masker:
    """Of the chosen tokens, 80% become the mask, 10% a random token and 10% stay. Special tokens all stay."""

    probability: float
    mask_id: int
    special_ids: np.ndarray
    ordinary_ids: np.ndarray
    words: WordEdges | None = None
    """With these, a word's first token is chosen for all of it."""

    @classmethod
    def of(cls, tokenizer: Any, vocab_size: int, probability: float, whole_words: bool = False) -> Self:
        if tokenizer.mask_token_id is None or tokenizer.mask_token_id >= vocab_size:
            raise InputError(
                "The encoder has no mask token, so it cannot be pretrained. Choose another base."
            )
        special = np.array(tokenizer.all_special_ids)
        ordinary = np.setdiff1d(np.arange(min(len(tokenizer), vocab_size)), special)
        words = WordEdges.of(tokenizer) if whole_words else None
        return cls(probability, tokenizer.mask_token_id, special, ordinary, words)

    def mask(self, sequences: Sequence[np.ndarray], positions: np.ndarray, key: str) -> MaskedBatch:
        """No sequences give a filler without loss: under ZeRO, every rank must make as many passes."""
        if not len(sequences):
            return MaskedBatch(np.full(2, self.mask_id), np.array([2]), np.arange(2), np.full(2, IGNORED))
        ids, lengths = np.concatenate(sequences), np.array([len(sequence) for sequence in sequences])
        salt = np.frombuffer(hashlib.shake_128(key.encode()).digest(8), dtype="<u8")
        starts = starts_of(lengths).astype(np.uint64)
        streams = np.repeat(scramble(positions.astype(np.uint64) ^ salt) - starts, lengths)
        draws = scramble(streams + np.arange(len(ids), dtype=np.uint64))

        deciding = draws[self.words.first_tokens(ids)] if self.words else draws
        places = np.flatnonzero(deciding < np.uint64(self.probability * 2**64))
        places = places[~np.isin(ids[places], self.special_ids)]
        targets = ids[places]
        pick, tenth = np.divmod(scramble(draws[places]), 10)
        random_ids = self.ordinary_ids[pick % len(self.ordinary_ids)]
        ids[places] = np.select([tenth < 8, tenth == 8], [self.mask_id, random_ids], targets)
        if len(places) < 2:
            # A pass must reach every weight, and torch.compile would build a size of one anew.
            spare = np.array([0, len(ids) - 1])
            places, targets = np.r_[places, spare], np.r_[targets, IGNORED, IGNORED]
        return MaskedBatch(ids, lengths, places, targets)
