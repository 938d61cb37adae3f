"""A row's text as the sentences of words that a tagger takes, and its tags as places in that text."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import NotRequired, TypedDict

from sarto.corpus.labelled.spans import to_spans


class Entity(TypedDict):
    start: int
    end: int
    label: str
    text: NotRequired[str]
    probability: NotRequired[float]


@dataclass(frozen=True)
class Passage:
    text: str
    sentences: list[list[tuple[int, int]]]
    """Where each word starts and ends in `text`."""

    def words(self) -> list[list[str]]:
        return [[self.text[start:end] for start, end in sentence] for sentence in self.sentences]

    def entities(self, tags: Sequence[str], probabilities: Sequence[float] = ()) -> list[Entity]:
        """From each word's tag. With the tags' probabilities, an entity has their mean, and its text."""
        places = [place for sentence in self.sentences for place in sentence]
        found = []
        for first, after, label in to_spans(tags):
            start, end = places[first][0], places[after - 1][1]
            found.append(Entity(start=start, end=end, label=label))
            if probabilities:
                mean = sum(probabilities[first:after]) / (after - first)
                found[-1].update({"text": self.text[start:end], "probability": round(mean, 6)})
        return found


def of_words(words: Sequence[str]) -> Passage:
    """A sentence that comes in words keeps them. Its text is the words joined by spaces."""
    starts = accumulate((len(word) + 1 for word in words), initial=0)
    return Passage(" ".join(words), [[(start, after - 1) for start, after in pairwise(starts)]])


def of_text(text: str, whole: bool = False) -> Passage:
    """For a tagger that learnt from sentences, raw text is cut into those. A single line break ends none."""
    from sarto.corpus.text.splitting import split_sentences, unwrap
    from sarto.jobs.tasks.words import unit_spans

    units = unit_spans(text)
    if whole or not units:
        return Passage(text, [units] if units else [])
    lines = "".join(" ".join(line.split()) + "\n" for line in unwrap(text).split("\n") if line.strip())
    sentences = split_sentences(lines.encode(errors="replace"))[0].to_pylist()
    # The splitter saw other white space than the text has, but the same other characters.
    inked = [place for place, character in enumerate(text) if not character.isspace()]
    counts = accumulate(len(sentence) - sentence.count(" ") for sentence in sentences[:-1])
    cuts = [0, *(bisect_left(units, (inked[count], 0)) for count in counts), len(units)]
    return Passage(text, [units[start:end] for start, end in pairwise(cuts) if start < end])
