"""The shape to which every tabular format is brought."""

import datetime
import decimal
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from pathlib import Path
from typing import Any, TypeVar

from sarto.configs.errors import InputError
from sarto.corpus.readers.findings import shown

SAMPLE_ROWS = 2000
SAMPLE_CHARS = 1 << 20

T = TypeVar("T")
Record = tuple[int, list[Any]]
"""A row's line in the file, and its values."""
Chosen = dict[str, list[int]]
"""The columns of each role that a file has, counted from 0. The text comes first."""


@dataclass(frozen=True)
class FileTable:
    path: Path
    names: list[str] | None
    """The header, if there is one."""
    width: int
    sample: list[list[Any]]
    """The first rows, to tell columns apart by. Formats that always have names may leave it empty."""
    read: Callable[[Sequence[int]], Iterator[Record]] = lambda _: iter(())
    """Streams the given columns of every row."""
    unit: str = "line"
    """What a record's number counts."""
    roles: Chosen = field(default_factory=dict)
    """The roles that the format itself gives to columns."""
    bookkeeping: frozenset[int] = frozenset()
    """Columns that the format itself needs, and that nobody will miss."""

    def name(self, index: int) -> int | str:
        """A column as a setting would give it."""
        return (self.names[index] if self.names else "") or index + 1

    def by_role(self, chosen: Chosen) -> Iterator[tuple[int, dict[str, list[Any]]]]:
        """Stream each row's line, and its values for each role."""
        ends = accumulate(map(len, chosen.values()))
        parts = {role: slice(end - len(chosen[role]), end) for role, end in zip(chosen, ends, strict=True)}
        for line, values in self.read([index for indices in chosen.values() for index in indices]):
            yield line, {role: values[part] for role, part in parts.items()}

    def place(self, line: int) -> str:
        return f"{self.path} {self.unit} {line}"

    def key(self, values: dict[str, list[Any]], line: int, role: str) -> str | None:
        """A row's id or group, if it has one."""
        return (self.text(values[role][0], line, role).strip() or None) if role in values else None

    def text(self, value: Any, line: int, role: str) -> str:
        if (text := cell_text(value)) is not None:
            return text
        several = "`kind: multilabel` for several labels a text, or " if role == "label" else ""
        raise InputError(
            f"{self.place(line)}: the {role} is {shown(value)}, not one value. Set `columns.{role}` to "
            f"another column, or {several}`kind: ner` for lists of tokens and tags."
        )


def cell_text(value: Any) -> str | None:
    """A value as text, or None if it is not one value. Formats with types may store the label 1 as 1.0."""
    if isinstance(value, str):
        return value
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, int | float | decimal.Decimal | datetime.date | datetime.time):
        return str(value)
    return None


def first_items(items: Iterator[T], size: Callable[[T], int]) -> list[T]:
    """As many as make a sample: enough to judge by, and bounded in memory."""
    sample, total = [], 0
    for item in items:
        sample.append(item)
        total += size(item)
        if len(sample) >= SAMPLE_ROWS or (total > SAMPLE_CHARS and len(sample) > 2):
            break
    return sample


def size_of(record: Record) -> int:
    return sum(len(cell) + 1 for cell in record[1])
