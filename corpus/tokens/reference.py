"""A tokenizer's own ids, for texts of any length, whether it is written in Rust or in Python."""

from array import array
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice, pairwise
from typing import Any

from more_itertools import sliced
from tokenizers import AddedToken, Tokenizer

from sarto.corpus.pool import pulse

_TEXTS_AT_ONCE = 2048
_PIECE_CHARS = 1 << 16
"""A tokenizer takes over 100 bytes for each character of a text, so a longer one is given to it in pieces."""
_LONGEST_PIECE_CHARS = 1 << 20
"""A run like `aaaa…` has no place where a cut is sure to change no token. At this length it is cut anyway."""
_CONTEXTS = (256, 257)
"""Characters on each side of a cut. In `aaaa…`, tokens depend on where the run ends: two widths show that."""
_TRIES = 16


@dataclass(frozen=True)
class Reference:
    """A tokenizer that neither pads, truncates nor adds special tokens."""

    encode: Callable[[list[str]], Iterable[list[int]]]
    added: list[AddedToken]
    highest_id: int

    def packed_ids(self, texts: list[str]) -> list[bytes]:
        """Each text's ids, as int32."""
        short = [text for text in texts if len(text) <= _PIECE_CHARS]
        ids = map(_pack, chain.from_iterable(map(self.encode, sliced(short, _TEXTS_AT_ONCE))))
        return [next(ids) if len(t) <= _PIECE_CHARS else b"".join(self._in_pieces(t)) for t in texts]

    def _in_pieces(self, text: str) -> Iterator[bytes]:
        """Each piece is tokenised after the end of the one before, so it is not taken for a text's start."""
        for start, stop in pairwise([*self._starts(text), len(text)]):
            lead = max(0, start - _CONTEXTS[0])
            before, together = self.encode([text[lead:start], text[lead:stop]])
            yield _pack(together[len(before) :])
            pulse()

    def _starts(self, text: str) -> list[int]:
        starts = [0]
        for at in range(_PIECE_CHARS, len(text), _PIECE_CHARS):
            if (cut := self._cut_near(text, at)) or at - starts[-1] >= _LONGEST_PIECE_CHARS:
                starts.append(cut or at)
        return starts

    def _cut_near(self, text: str, at: int) -> int | None:
        """A place from `at` on, at a space if it can be, where what follows changes no token before it."""
        places = range(at, min(len(text), at + _PIECE_CHARS // 2))
        spaces = (place for place in places if text[place] == " ")
        for cut in chain(islice(spaces, _TRIES), places[:_TRIES]):
            pairs = (self.encode([text[cut - n : cut], text[cut - n : cut + n]]) for n in _CONTEXTS)
            if all(together[: len(before)] == before for before, together in pairs):
                return cut
        return None


def rust_reference(definition: str, split_special_tokens: bool = False) -> Reference:
    """From a tokenizer's JSON, and the one setting which that leaves out. It needs no transformers."""
    tokenizer = Tokenizer.from_str(definition)
    tokenizer.no_padding()
    tokenizer.no_truncation()
    tokenizer.encode_special_tokens = split_special_tokens
    return Reference(
        lambda texts: (each.ids for each in tokenizer.encode_batch_fast(texts, add_special_tokens=False)),
        list(tokenizer.get_added_tokens_decoder().values()),
        max(tokenizer.get_vocab().values()),
    )


def python_reference(tokenizer: Any) -> Reference:
    """From one of transformers' tokenizers that has no Rust behind it, such as PhoBERT's."""
    return Reference(
        lambda texts: (tokenizer.encode(text, add_special_tokens=False, verbose=False) for text in texts),
        list(tokenizer.added_tokens_decoder.values()),
        max(tokenizer.get_vocab().values()),
    )


def _pack(ids: list[int]) -> bytes:
    return array("i", ids).tobytes()
