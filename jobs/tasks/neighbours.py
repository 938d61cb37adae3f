"""A sentence with the words around it, which a tagger reads and does not tag."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import TypedDict

from more_itertools import sliding_window


class InContext(TypedDict):
    before: list[str]
    words: list[str]
    after: list[str]


Sentence = Sequence[str] | InContext


def words_of(sentence: Sentence) -> Sequence[str]:
    return sentence["words"] if isinstance(sentence, dict) else sentence


def around(sentence: Sentence) -> tuple[Sequence[str], Sequence[str]]:
    return (sentence["before"], sentence["after"]) if isinstance(sentence, dict) else ((), ())


def in_context(document: Iterable[Sequence[str]], reach: int) -> Iterator[Sentence]:
    """Each sentence of one document, with up to `reach` sentences on each side."""
    if not reach:
        yield from document
        return
    edge: list[Sequence[str]] = [()] * reach
    for window in sliding_window(chain(edge, document, edge), 2 * reach + 1):
        before, after = (list(chain(*side)) for side in (window[:reach], window[reach + 1 :]))
        yield InContext(before=before, words=list(window[reach]), after=after)
