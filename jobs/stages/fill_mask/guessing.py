"""An encoder's candidates for masked words."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from more_itertools import constrained_batches

from sarto.configs.errors import InputError
from sarto.jobs.encoders.batch import batch_of
from sarto.jobs.encoders.device import CPU
from sarto.jobs.encoders.loading import length_limit, load_encoder, load_tokenizer
from sarto.jobs.encoders.python_tokenizer import PythonTokenizer
from sarto.jobs.stages.fill_mask.questions import MASK, Question
from sarto.jobs.stages.fill_mask.record import Candidate
from sarto.jobs.stages.vocab.subwords import normalize
from sarto.jobs.vocabulary.spec import plain_backend

_BATCH_TOKENS = 4096
_BATCH_MASKS = 128


@dataclass(frozen=True)
class Blank:
    """A sequence of ids, and the place in it of the mask to fill."""

    ids: list[int]
    place: int


def backend_of(tokenizer: Any) -> Any:
    if not tokenizer.is_fast:
        return PythonTokenizer(tokenizer)
    return plain_backend(json.loads(tokenizer.backend_tokenizer.to_str()))


class Guesser:
    """A masked language model with its tokenizer."""

    def __init__(self, folder: Path, device: torch.device = CPU) -> None:
        tokenizer = load_tokenizer(folder)
        self._backend = backend_of(tokenizer)
        self._mask, self._mask_id = tokenizer.mask_token, tokenizer.mask_token_id
        self._limit = length_limit(folder)
        self._encoder = load_encoder(folder, "masked")
        if self._encoder.random_head or self._mask is None:
            raise InputError(
                f"{folder} has no trained language-model head, so its guesses would be random. Give a "
                "pretrained encoder, not a fine-tuned or sentence-embedding model."
            )
        self._encoder.stock.to(device).eval()

    def blank(self, question: Question) -> Blank:
        """One mask in place of all the word's tokens.

        Writing the mask into the text would change its neighbours: SentencePiece puts a space before
        whatever follows a special token.
        """
        if isinstance(self._backend, PythonTokenizer):  # These split at spaces, and give no offsets.
            before = self._backend.encode(question.text[: question.start].rstrip()).ids[:-1]
            after = self._backend.encode(question.text[question.end :]).ids[1:]
            return self._fit([*before, self._mask_id, *after], len(before))
        encoding = self._backend.encode(question.text)
        inside = [
            place
            for place, (start, end) in enumerate(encoding.offsets)
            # The space before the word is part of it, also where that is a token of its own.
            if start < question.end and end >= question.start
        ]
        ids = encoding.ids
        return self._fit([*ids[: inside[0]], self._mask_id, *ids[inside[-1] + 1 :]], inside[0])

    def blanks(self, text: str) -> list[Blank]:
        """One for each `[MASK]` in a text."""
        ids = self._backend.encode(text.replace(MASK, self._mask)).ids
        return [self._fit(ids, place) for place, id_ in enumerate(ids) if id_ == self._mask_id]

    def guess(self, blanks: Sequence[Blank], count: int) -> Iterator[list[Candidate]]:
        """The best `count` candidates for each blank."""
        for some in constrained_batches(blanks, _BATCH_TOKENS, _BATCH_MASKS, lambda b: len(b.ids), False):
            batch = batch_of([blank.ids for blank in some], [[blank.place] for blank in some])
            with torch.inference_mode():
                shares = self._encoder.masked_logits(batch).softmax(-1)
                best = shares.topk(min(count, shares.shape[-1]))
            for ids, probabilities in zip(best.indices.tolist(), best.values.tolist(), strict=True):
                words = (self._backend.decode([id_], skip_special_tokens=False).strip() for id_ in ids)
                yield [Candidate(word=w, probability=p) for w, p in zip(words, probabilities, strict=True)]

    def rank(self, word: str, candidates: Sequence[Candidate]) -> int | None:
        """The place, from 1, of the first candidate that is `word`, as far as this tokenizer can spell it."""
        spelt = normalize(self._backend, word)
        return next((place for place, guess in enumerate(candidates, 1) if guess["word"] == spelt), None)

    def _fit(self, ids: list[int], place: int) -> Blank:
        """Cut a long sequence down to a window around the mask, between its two special tokens."""
        if len(ids) <= self._limit:
            return Blank(ids, place)
        width = self._limit - 2
        start = min(max(1, place - width // 2), len(ids) - 1 - width)
        return Blank([ids[0], *ids[start : start + width], ids[-1]], place - start + 1)
