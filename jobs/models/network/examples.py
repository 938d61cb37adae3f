"""Texts and words as the token sequences that a network takes, with the positions that its head reads."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, chain, pairwise, zip_longest
from typing import Any

import numpy as np
from more_itertools import constrained_batches, sliced

from sarto.configs.schema.training import Training
from sarto.corpus.labelled.labels import TextPair
from sarto.jobs.models.text_input import prepare
from sarto.jobs.tasks.kind import TaskKind
from sarto.jobs.tasks.neighbours import Sentence, around, words_of
from sarto.jobs.tasks.words import units_of

Targets = Sequence[Sequence[tuple[int, int]]]

_TEXTS_AT_ONCE = 2048


@dataclass(frozen=True, slots=True)
class Example:
    """One sequence. Its outputs are consecutive rows of a split's probabilities."""

    ids: Sequence[int]
    """With special tokens."""
    reads: Sequence[int]
    """The positions whose last hidden state the head needs."""
    targets: Sequence[Any] = ()
    """In training, each output's class, or its list of numbers."""
    words: Sequence[tuple[str, int]] = ()
    """For the fusion model, each word and how many of `reads` are its subwords."""
    segments: Sequence[int] = ()
    """In a pair, each token's `token_type_id`."""

    @property
    def outputs(self) -> int:
        return 1 if self.words else len(self.reads)


@dataclass(frozen=True)
class Preparation:
    """The way from a `Predictor`'s inputs to examples, which training and prediction share."""

    tokenizer: Any
    kind: TaskKind[Any]
    training: Training
    limit: int

    def examples(self, inputs: Sequence[Any], targets: Sequence[Any] | None = None) -> list[Example]:
        return self.kind.examples(self, inputs, targets)

    def texts(self, texts: Sequence[Any], targets: Sequence[Any] | None = None) -> list[Example]:
        """One output for each text or `TextPair`. One whose target is None is left out."""
        if self.training.model == "fusion":
            examples = fusion_examples(texts, self.tokenizer, self.training, self.limit)
        elif texts and isinstance(texts[0], TextPair):
            examples = [example for part in sliced(texts, _TEXTS_AT_ONCE) for example in self._pairs(part)]
        else:  # As transformers would cut it, and read at its first token.
            prepared = [prepare(text, self.training) for text in texts]
            cut = _tokenize(prepared, self.tokenizer, truncation=True, max_length=self.limit)
            examples = [Example(ids, (0,)) for ids in cut]
        if targets is None:
            return examples
        return [replace(e, targets=t) for e, t in zip(examples, targets, strict=True) if t is not None]

    def _pairs(self, pairs: Sequence[TextPair]) -> Iterator[Example]:
        """As transformers joins them. Tokens are cut from whichever text is longer."""
        sides = ([prepare(text, self.training) for text in side] for side in zip(*pairs, strict=True))
        # Where its tokenizer gives no segment ids, transformers runs a model without them.
        found = self.tokenizer(*sides, truncation="longest_first", max_length=self.limit)
        for ids, segments in zip_longest(found["input_ids"], found.get("token_type_ids", ()), fillvalue=()):
            yield Example(ids, (0,), segments=segments)

    def sentences(self, sentences: Sequence[Sentence], targets: Targets | None = None) -> list[Example]:
        """Windows over sentences, in which each word is read exactly once, at its first subword.

        `targets` has, for each word, the class of its first unit and of any further ones. Those are read too
        then, because raw text will present them as words. Context fills what room a sentence leaves.
        """
        units = {
            word: [prepare(unit, self.training) for unit in units_of(word)]
            for word in dict.fromkeys(w for one in sentences for w in chain(words_of(one), *around(one)))
        }
        subwords = _subwords(chain.from_iterable(units.values()), self.tokenizer)
        examples = []
        for row, sentence in enumerate(sentences):
            ids: list[int] = []
            reads, classes = [], []
            for number, word in enumerate(words_of(sentence)):
                for place, unit in enumerate(units[word]):
                    if targets is not None:
                        classes.append(targets[row][number][place > 0])
                    if targets is not None or place == 0:
                        reads.append(len(ids))
                    ids += subwords[unit]
            before, after = (
                [token for word in side for unit in units[word] for token in subwords[unit]]
                for side in around(sentence)
            )
            room = max(0, self.limit - 2 - len(ids)) // 2
            before = before[max(0, len(before) - room) :]
            ids, reads = before + ids + after[:room], [len(before) + read for read in reads]
            for window, owned in windows(len(ids), self.limit - 2):
                first, last = bisect_left(reads, owned.start), bisect_left(reads, owned.stop)
                if first < last:
                    framed = _framed(ids[window.start : window.stop], self.tokenizer)
                    positions = [read - window.start + 1 for read in reads[first:last]]
                    examples.append(Example(framed, positions, classes[first:last]))
        return examples


def fusion_examples(texts: Sequence[Any], tokenizer: Any, training: Training, limit: int) -> list[Example]:
    """Each text word by word. A word that the limit cuts keeps the subwords that fit.

    In a pair, the separator is a word between the two texts.
    """
    rows = [
        [prepare(text, training).split()[:limit] or [""] for text in ([row] if isinstance(row, str) else row)]
        for row in texts
    ]
    subwords = _subwords((word for sides in rows for side in sides for word in side), tokenizer)
    examples, typed = [], "token_type_ids" in tokenizer.model_input_names
    for sides in rows:
        ids: list[int] = []
        words, second = [], 0
        lengths = [sum(len(subwords[word]) for word in side) for side in sides]
        for side, room in zip(sides, _rooms(lengths, limit - 1 - len(sides)), strict=True):
            if ids:
                ids.append(tokenizer.sep_token_id)
                words.append((tokenizer.sep_token, 1))
                second = 1 + len(ids)
            end = len(ids) + room
            for word in side:
                if kept := subwords[word][: end - len(ids)]:
                    ids += kept
                    words.append((word, len(kept)))
        framed = _framed(ids, tokenizer)
        segments = [int(place >= second) for place in range(len(framed))] if second and typed else ()
        examples.append(Example(framed, range(1, len(ids) + 1), words=words, segments=segments))
    return examples


def _rooms(lengths: Sequence[int], room: int) -> list[int]:
    """The tokens that one text may keep, or each of two. The longer of two is cut first."""
    if len(lengths) == 1:
        return [room]
    first = min(lengths[0], max(room - lengths[1], room // 2))
    return [first, room - first]


def windows(length: int, room: int) -> Iterator[tuple[range, range]]:
    """Windows of at most `room` positions, each with the part that it answers for.

    The parts cover every position once, and keep a quarter of a window from any edge that cuts the text.
    """
    margin, done = room // 4, 0
    while done < length:
        start = max(0, min(done - margin, length - room))
        stop = min(start + room, length)
        owned = range(done, stop if stop == length else stop - margin)
        yield range(start, stop), owned
        done = owned.stop


def stacked(targets: Iterable[Sequence[Any]]) -> np.ndarray:
    """Examples' targets with a row for each output: classes as int64, and numbers as float32."""
    found = np.array(list(chain.from_iterable(targets)))
    return found.astype(np.float32 if found.ndim > 1 else np.int64)


def output_rows(examples: Sequence[Example]) -> list[range]:
    """Where each example's outputs are among those of all."""
    return [range(*ends) for ends in pairwise(accumulate((e.outputs for e in examples), initial=0))]


def micro_batches(examples: Sequence[Example], tokens: int) -> Iterator[tuple[int, ...]]:
    """The examples' indices in groups of at most so many tokens, or of one example where it alone has more.

    Similar lengths go together, since attention is cheapest on those.
    """
    lengths = [len(example.ids) for example in examples]
    longest_first = sorted(range(len(examples)), key=lengths.__getitem__, reverse=True)
    return constrained_batches(longest_first, tokens, get_len=lengths.__getitem__, strict=False)


def _subwords(words: Iterable[str], tokenizer: Any) -> dict[str, list[int]]:
    """Each distinct word's ids as they are after a space, so that no alignment by offsets can go wrong.

    A word that the tokenizer erases, such as a lone zero-width joiner, stands as the unknown token.
    """
    distinct = list(dict.fromkeys(words))
    found = _tokenize([f" {word}" for word in distinct], tokenizer, add_special_tokens=False, verbose=False)
    return {word: ids or [tokenizer.unk_token_id] for word, ids in zip(distinct, found, strict=True)}


def _tokenize(texts: list[str], tokenizer: Any, **options: Any) -> list[list[int]]:
    """In parts, because the tokenizer's own records are far larger than the ids."""
    options.update(return_attention_mask=False, return_token_type_ids=False)
    return [ids for part in sliced(texts, _TEXTS_AT_ONCE) for ids in tokenizer(part, **options)["input_ids"]]


def _framed(ids: list[int], tokenizer: Any) -> list[int]:
    return [tokenizer.cls_token_id, *ids, tokenizer.sep_token_id]
