"""`corpus.json`, `terms.json` and `tokens.json`. Reading them needs neither Arrow nor NumPy."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NotRequired, TypedDict, TypeVar

R = TypeVar("R")
Split = Literal["train", "held_out"]
SPLITS: tuple[Split, ...] = ("train", "held_out")
Filter = Literal["task_overlap", "too_short", "too_long", "duplicates", "near_duplicates"]
REMOVED = "record/removed.json"
EXAMPLES = 3
"""How many are kept of what a filter removed from a domain."""
_EXCERPT_CHARS = 300


class ShardFile(TypedDict):
    file: str
    domain: str
    split: Split


class TextSize(TypedDict):
    sentences: int
    bytes: int


class TextShardEntry(ShardFile, TextSize):
    pass


class CleaningCounts(TypedDict):
    sentences_read: int
    normalized_lines: int
    repaired_accents: int
    too_short: int
    too_long: int


class SkippedFile(TypedDict):
    name: str
    reason: str


class DomainReading(CleaningCounts):
    files: int
    file_bytes: int
    skipped: list[SkippedFile]
    warnings: list[str]
    duplicates: int
    near_duplicates: NotRequired[int]
    task_overlap: NotRequired[int]
    documents: int
    held_out_by: Literal["document", "sentence"]


class DomainRecord(TextSize, DomainReading):
    train: TextSize
    held_out: TextSize
    share: float


class CorpusRecord(TypedDict):
    domains: dict[str, DomainRecord]
    shards: list[TextShardEntry]


class Excerpt(TypedDict):
    text: str
    like: NotRequired[str]
    """What it is a near copy of."""


Examples = dict[Filter, list[Excerpt]]


class RemovedRecord(TypedDict):
    domains: dict[str, Examples]


class TermsRecord(TypedDict):
    domains: list[str]
    passages: int
    words: int
    distinct_words: int
    listed: int
    languages: list[str]
    left_out: dict[str, int]


class TokenShardEntry(ShardFile):
    sequences: int
    tokens: int


class TokenCounts(TypedDict):
    bytes: int
    sentences: int
    tokens: int
    sequences: int
    cut_sentences: int
    empty_sentences: int
    slow_sentences: int


class DomainTokens(TokenCounts):
    share: float
    train: TokenCounts
    held_out: TokenCounts


class TokensRecord(TypedDict):
    max_length: int
    join_sentences: bool
    held_out: NotRequired[Mapping[str, object]]
    """Which of a task's texts were held out."""
    domains: dict[str, DomainTokens]
    shards: list[TokenShardEntry]


def excerpt(text: str, start: int = 0) -> str:
    """As much of a text, from `start` on, as an example shows."""
    stop = start + _EXCERPT_CHARS
    return "…" * (start > 0) + text[start:stop] + "…" * (stop < len(text))


def total(kind: Callable[..., R], records: Sequence[Mapping[str, Any]]) -> R:
    """A record of counts, each summed over those of `records` that have it."""
    return kind(**{key: sum(record.get(key, 0) for record in records) for key in kind.__annotations__})
