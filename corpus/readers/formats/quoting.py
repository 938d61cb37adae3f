"""Lines to rows of cells, in files that may or may not use CSV's quotes.

A standard parser lets a stray quote swallow every row up to the next one. Here quotes enclose a value only
where the file gives reason to think so, and the reader stops where both readings make sense.
"""

import csv
import re
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, TypeAlias

from more_itertools import peekable

from sarto.configs.errors import InputError
from sarto.configs.schema.reading import Reading
from sarto.corpus.readers import limits
from sarto.corpus.readers.findings import Notes
from sarto.corpus.readers.formats.header import filled
from sarto.corpus.readers.table import Record, first_items

Line = tuple[int, str]
_Lines: TypeAlias = "peekable[Line]"
"""Lines that can be put back."""

_MOST_STRAYS = 100
"""After each stray quote some lines are read twice, so their number is bounded."""


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    quoting: bool | None = None
    padded: bool = False
    """A space follows each delimiter."""
    quote: str = '"'
    escape: str | None = None

    @classmethod
    def of(cls, delimiter: str, reading: Reading, padded: bool = False) -> Self:
        quote, escape = reading.quote_char or '"', reading.escape_char
        quoting = True if reading.quoting is None and (reading.quote_char or escape) else reading.quoting
        return cls(delimiter, quoting, padded, quote, None if escape == quote else escape)

    @property
    def options(self) -> dict[str, Any]:
        """For `csv.reader`."""
        return {
            "delimiter": self.delimiter,
            "quotechar": self.quote,
            "escapechar": self.escape,
            "quoting": csv.QUOTE_NONE if self.quoting is False else csv.QUOTE_MINIMAL,
            "skipinitialspace": self.padded,
            "strict": True,
        }

    def split(self, line: str) -> list[str]:
        cells = line.split(self.delimiter, limits.COLUMNS)
        return [cell.lstrip(" ") for cell in cells] if self.padded else cells


@dataclass(frozen=True)
class _Evidence:
    quoted: bool
    """Quotes enclose values in this file."""
    proven: bool
    """Some value is quoted in the way that only a CSV writer would."""
    width: int
    known: frozenset[tuple[int, str]]
    """The short values of nearby rows, by column."""


def split_records(
    path: Path, numbered: Iterable[Line], dialect: Dialect, notes: Notes, with_empty: bool = False
) -> Iterator[Record]:
    """Quoting is judged at the first quote, however far down that is.

    Rows without a value come only `with_empty`. An empty line then has no cells.
    """
    csv.field_size_limit(max(csv.field_size_limit(), 2 * limits.RECORD_CHARS))
    lines, evidence, strays = peekable(numbered), None, 0
    recent: deque[Line] = deque(maxlen=20)
    for number, line in lines:
        cells: list[str] | None = None
        if (dialect.quoting and dialect.quote in line) or (dialect.escape and dialect.escape in line):
            cells, _ = _parse((number, line), lines, dialect)
            if cells is None:
                raise _misquoted(path, number)
        elif '"' not in line or dialect.quoting is not None:
            if evidence is None:
                recent.append((number, line[:1000]))
        else:
            if evidence is None:
                ahead = first_items(lines, lambda item: len(item[1]))
                lines.prepend(*ahead)
                evidence = _weigh([*recent, (number, line), *ahead], dialect)
                notes.detected["quoting"] = evidence.quoted
            if evidence.quoted:
                cells = _quoted_record(path, (number, line), lines, dialect, evidence)
                if cells is None:
                    strays += 1
                    if strays > _MOST_STRAYS or '\\"' in line:
                        raise _misquoted(path, number)
                    notes.warn(path, "a quote that encloses no value is kept as text.", f"line {number}")
        if cells is None:
            cells = dialect.split(line)
        if cells and (cells[0].strip() or filled(cells)):
            yield number, cells
        elif with_empty:
            yield number, cells if line.strip(" ") else []


def _parse(first: Line, lines: _Lines, dialect: Dialect) -> tuple[list[str] | None, list[Line]]:
    """One record by CSV's rules, or None where it breaks them; and the lines that were taken for it."""
    taken = [first]

    def feed() -> Iterator[str]:
        yield first[1] + "\n"
        size = len(first[1])
        for line in lines:
            taken.append(line)
            size += len(line[1]) + 16  # Empty lines take memory too.
            if size > limits.RECORD_CHARS:
                return
            yield line[1] + "\n"

    try:
        return next(csv.reader(feed(), **dialect.options)), taken
    except csv.Error:
        return None, taken


def _quoted_record(
    path: Path, first: Line, lines: _Lines, dialect: Dialect, evidence: _Evidence
) -> list[str] | None:
    cells, taken = _parse(first, lines, dialect)
    if cells is not None and (rows := _swallowed(cells, taken, dialect)):
        # Texts seldom hold a tab on each of many lines, or a label just where a row would have it.
        known = evidence.known | set(enumerate(cells))
        familiar = dialect.delimiter == "\t" and filled(cells) > 1 and len(rows) > 2
        familiar = familiar or not known.isdisjoint(_inside_quotes(rows))
        if familiar == evidence.proven:
            raise InputError(
                f"{path} line {first[0]}: a quote opens here and closes on line {taken[-1][0]}, but those "
                "lines also read as rows of their own. Set `quoting: true` if they are one text, or "
                "`quoting: false` if the quotes are part of the texts."
            )
        if familiar:
            cells = None
    if cells is None:
        # An open quote on what is no whole row is a value that was cut short, or one past the limit.
        if len(taken) > 1 and evidence.proven and filled(dialect.split(first[1])) < evidence.width:
            raise _misquoted(path, first[0])
        lines.prepend(*taken[1:])
    return cells


def _swallowed(cells: list[str], taken: list[Line], dialect: Dialect) -> list[list[str]]:
    """The lines of a record as rows, if it has several lines and most would do as rows."""
    if len(taken) == 1:
        return []
    rows = [row for _, line in taken if filled(row := dialect.split(line))]
    width = filled(cells)
    # A comma in prose has a space after it.
    whole = [
        filled(row) == width
        and (dialect.delimiter == "\t" or not any(c.startswith(" ") for c in row[1:width]))
        for row in rows
    ]
    return rows if whole[0] and 2 * sum(whole) > len(whole) else []


def _inside_quotes(rows: list[list[str]]) -> Iterator[tuple[int, str]]:
    """The cells that the quoted reading would make part of a text."""
    cells = [(index, cell.strip()) for row in rows for index, cell in enumerate(row)]
    quoted = [position for position, (_, cell) in enumerate(cells) if '"' in cell]
    return iter(cells[quoted[0] + 1 : quoted[-1]])


def _weigh(window: list[Line], dialect: Dialect) -> _Evidence:
    """Count the rows that only a CSV writer would produce against those that it never would."""
    d = re.escape(dialect.delimiter)
    value = rf' *+"(?:[^"]++|"")*+"|[^"{d}]*+'
    standard = re.compile(rf"(?:{value})(?:{d}(?:{value}))*+")
    needed = against = needless = unquoted = strays = 0
    known: set[tuple[int, str]] = set()
    lines = peekable(window)
    for first in lines:
        cells: list[str] | None = dialect.split(first[1])
        if '"' not in first[1]:
            unquoted += bool(first[1].strip())
        else:
            cells, taken = _parse(first, lines, dialect)
            if cells is None:
                lines.prepend(*taken[1:])
                against += 1
                if (strays := strays + 1) > _MOST_STRAYS:
                    break
            elif not standard.fullmatch("\n".join(line for _, line in taken)):
                against += 1
            elif _swallowed(cells, taken, dialect):
                continue
            elif any(re.search(f'["\n{d}]' if len(cells) > 1 else '["\n\t,;]', cell) for cell in cells):
                needed += 1
            else:
                needless += 1
        known.update((index, cell.strip()) for index, cell in enumerate(cells or []) if 0 < len(cell) < 64)
    if needed:
        # A text that is wrapped in quotes and has a comma in it proves little where other quotes are bare.
        quoted = dialect.delimiter != "\t" or needed >= against
    elif needless:
        # A writer that quotes without need does so in every row.
        quoted = needless > unquoted + against or not (against or dialect.delimiter == "\t")
    else:
        quoted = not against or dialect.delimiter != "\t"
    width = max((index + 1 for index, _ in known), default=1)
    return _Evidence(quoted, bool(needed) or needless > unquoted + against, width, frozenset(known))


def _misquoted(path: Path, number: int) -> InputError:
    return InputError(
        f"{path} line {number}: a quoted value does not end at a delimiter, or runs past "
        f'{limits.RECORD_CHARS:,} characters. Close it and write each quote inside it twice (""). Or set '
        "`escape_char` if backslashes escape them, or `quoting: false` if quotes are part of the texts."
    )
