"""The sentences and words of a fill-mask test. They are drawn once, so all encoders get the same."""

import heapq
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass

import regex
from xxhash import xxh3_64_intdigest

from sarto.corpus.terms.counting import LETTER

MASK = "[MASK]"

# Subword models spell a word differently at the start of a text, after a bracket or after an elided article,
# so only words that follow a space are asked for. What runs on into an apostrophe, a digit or more letters
# (`dell'`, `attivita'`, `D.Lgs`) is not whole.
_WORD = regex.compile(rf"(?<=\S )\p{{L}}[{LETTER}]*+(?!['’´`]|\S*[\p{{L}}\p{{N}}])")


@dataclass(frozen=True)
class Question:
    """A sentence, and the place of the word to guess."""

    text: str
    start: int
    end: int

    @property
    def word(self) -> str:
        return self.text[self.start : self.end]

    @property
    def masked(self) -> str:
        return self.text[: self.start] + MASK + self.text[self.end :]


def draw_questions(
    sentences: Iterable[str], count: int, seed: int, among: Container[str] | None = None
) -> list[Question]:
    """One word in each of `count` sentences at most, both uniformly at random, in one pass.

    With `among`, only those words are asked for. The draw depends on the sentences, not on their order.
    """

    def ranked() -> Iterator[tuple[int, str, int, int]]:
        for text in sentences:
            spans = [match.span() for match in _WORD.finditer(text) if among is None or match[0] in among]
            if spans:
                content = f"{seed} {text}".encode()
                start, end = spans[xxh3_64_intdigest(content, 1) % len(spans)]
                yield xxh3_64_intdigest(content), text, start, end

    return [Question(text, start, end) for _, text, start, end in heapq.nsmallest(count, ranked())]
