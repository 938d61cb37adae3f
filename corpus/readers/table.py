"""The shape to which every tabular format is brought."""

import datetime
import decimal
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from sarto.configs.errors import InputError
from sarto.corpus.readers.findings import shown

SAMPLE_ROWS = 2000
SAMPLE_CHARS = 1 << 20

T = TypeVar("T")
Record = tuple[int, list[Any]]
"""A row's line in the file, and its values."""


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

    def place(self, line: int) -> str:
        return f"{self.path} {self.unit} {line}"

    def text(self, value: Any, line: int, role: str) -> str:
        """A value as text. Formats with types may store the label 1 as 1.0."""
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
        raise InputError(
            f"{self.place(line)}: the {role} is {shown(value)}, not one value. Set `columns.{role}` to "
            "another column, or `kind: ner` for lists of tokens and tags."
        )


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
