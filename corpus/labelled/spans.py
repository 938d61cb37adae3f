"""Entity tags, one a word, and the spans of words that they mark."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

# BILOU and BMES are BIOES under other letters.
_PREFIXES = {"B": "B", "I": "I", "M": "I", "E": "E", "L": "E", "S": "S", "U": "S"}


class Span(NamedTuple):
    """Words `start` to `end`, the last excluded, are one entity."""

    start: int
    end: int
    label: str


def split_tag(tag: str) -> tuple[str, str]:
    """A tag's prefix (B, I, E, S or O) and type: `B-ORG-PA` gives `B`, `ORG-PA`. A bare type counts as I."""
    if tag == "O":
        return "O", ""
    if len(tag) > 2 and tag[1] in "-_" and tag[0].upper() in _PREFIXES:
        return _PREFIXES[tag[0].upper()], tag[2:]
    return "I", tag


def to_spans(tags: Iterable[str]) -> list[Span]:
    """The entities in BIO, IOB1 or BIOES tags. As in conlleval, an I that continues nothing starts one."""
    spans: list[Span] = []
    unfinished = None
    for position, tag in enumerate(tags):
        prefix, label = split_tag(tag)
        if prefix in "IE" and label == unfinished:
            spans[-1] = spans[-1]._replace(end=position + 1)
        elif prefix != "O":
            spans.append(Span(position, position + 1, label))
        unfinished = label if prefix in "BI" else None
    return spans


def to_bio(tags: Sequence[str]) -> list[str]:
    """Valid BIO tags for the same entities."""
    bio = ["O"] * len(tags)
    for start, end, label in to_spans(tags):
        bio[start:end] = [f"B-{label}"] + [f"I-{label}"] * (end - start - 1)
    return bio


def bio_tags(labels: Iterable[str]) -> list[str]:
    """Every tag of these entity types: O, then B and I of each."""
    return ["O", *(f"{prefix}-{label}" for label in labels for prefix in "BI")]
