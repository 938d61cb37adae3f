"""Tokenizers that are written in Python, such as PhoBERT's, behind the calls of the `tokenizers` library."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple


class Ids(NamedTuple):
    ids: list[int]


@dataclass(frozen=True)
class PythonTokenizer:
    """As much of `tokenizers.Tokenizer` as fill-mask needs. It has no offsets."""

    tokenizer: Any
    normalizer = None

    def encode(self, text: str, add_special_tokens: bool = True) -> Ids:
        return Ids(self.tokenizer.encode(text, add_special_tokens=add_special_tokens, verbose=False))

    def decode(self, ids: Sequence[int], skip_special_tokens: bool = True) -> str:
        return self.tokenizer.decode(ids, skip_special_tokens=skip_special_tokens)
