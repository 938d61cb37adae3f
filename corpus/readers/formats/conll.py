"""CoNLL, and CSV that is like it: a token on each line, with its tag."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from statistics import median_high
from typing import Any

from sarto.configs.errors import InputError
from sarto.configs.schema.reading import Reading
from sarto.corpus.readers import limits
from sarto.corpus.readers.columns import TOKEN_NAMES, names_for, plain_name
from sarto.corpus.readers.findings import Notes, shown
from sarto.corpus.readers.formats.header import filled
from sarto.corpus.readers.formats.quoting import Dialect, split_records
from sarto.corpus.readers.sentences import (
    BARE_TAG,
    FULL_STOP,
    TAG,
    Tagged,
    TokenRow,
    choose_layout,
    counts_tokens,
    mostly,
    sentences_of,
)
from sarto.corpus.readers.source import Source, read_lines
from sarto.corpus.readers.table import Chosen, FileTable

_SENTENCE_ID = re.compile(r"#\s*(?:sent_)?id\b\s*=?\s*(\S+)")
_LABEL_STUDIO = re.compile(r"(\S*) (-X-) (_) (\S.*?) *")
"""Its types can hold spaces."""
_SAMPLE_LINES = 5000
_TITLE_LINES = 5


@dataclass(frozen=True)
class _Start:
    """The top of a file."""

    dialect: Dialect
    names: list[str] | None
    header_line: int
    title_line: int | None
    rows: list[list[str]]
    """Those of the usual width."""
    others: int
    gaps: set[int]
    step: int
    """From one token's line to the next: 2 where a program doubled every line end."""

    @property
    def words(self) -> list[list[str]]:
        """The rows that hold no running text."""
        return [
            row
            for row in self.rows
            if "-X-" in row or not any(" " in cell and not re.fullmatch(r"\w+:? \d+", cell) for cell in row)
        ]


def _split(line: str, dialect: Dialect, token_first: bool = True) -> list[str]:
    delimiter = dialect.delimiter
    if delimiter == " ":
        if match := _LABEL_STUDIO.fullmatch(line):
            return list(match.groups())
        return re.split(r"[ \t]+", line.strip(" \t"), maxsplit=limits.COLUMNS) if line.strip() else []
    cells = line.split(delimiter, limits.COLUMNS)
    if dialect.quoting is not False and dialect.quote in line and len(line) < 1000:
        # A quote is a token like any other, unless a CSV writer put it there.
        whole = (
            delimiter == "\t" and len(cells) > 1 and all(re.fullmatch(r'".*"|\d*', cell) for cell in cells)
        )
        if dialect.quoting or whole or (delimiter != "\t" and re.search(r'""|"[^"]+"', line)):
            lenient: dict[str, Any] = dialect.options | {"skipinitialspace": True, "strict": False}
            cells = next(csv.reader([line], **lenient))
        else:
            cells = ['"' if cell == '""""' else cell for cell in cells]
    if token_first and delimiter != "\t" and line.startswith(delimiter * 2) and filled(cells):
        cells[:2] = [delimiter]
    return [cell.strip(" \t") for cell in cells[: filled(cells)]]


def _is_comment(line: str, cells: list[str], width: int) -> bool:
    """`# O`, `# 0` and `#metoo B-EVENT` are tokens."""
    if not line.startswith("#"):
        return False
    if re.match(r"#+ *[\w.-]+( [\w.-]+)? *= |# newdoc", line):
        return True
    if len(cells) != width:
        return not TAG.fullmatch(cells[-1])
    return width > 1 and not any(
        TAG.fullmatch(cell) or BARE_TAG.fullmatch(cell) or re.fullmatch(r"\d+|o|[bi]-\w+", cell)
        for cell in cells[1:]
    )


def _start(source: Source, reading: Reading) -> _Start:
    lines: list[tuple[int, str]] = []
    size = 0
    for number, line in read_lines(source, reading.skip_lines):
        size += len(line)
        inside = bool(lines) and lines[-1][0] == number - 1
        comment = (
            line.startswith("#") and not inside and not TAG.fullmatch(re.split(r"[\s,;]", line.strip())[-1])
        )
        if line.strip() and not comment and not line.startswith("-DOCSTART-"):
            lines.append((number, line))
        if len(lines) >= _SAMPLE_LINES or size > 1 << 20:
            break
    marks = (mark for mark in "\t;, |" if 2 * sum(mark in line.strip()[1:] for _, line in lines) > len(lines))
    dialect = Dialect.of(reading.delimiter or next(marks, " "), reading)
    numbered = [(number, cells) for number, line in lines if (cells := _split(line, dialect))]
    position = _header_position([cells for _, cells in numbered[:_TITLE_LINES]], reading)
    header_line, names = (0, None) if position is None else numbered[position]
    body = numbered if position is None else numbered[position + 1 :]
    width = len(names) if names else median_high([len(cells) for _, cells in body] or [1])
    steps = [after - before for (before, _), (after, _) in pairwise(body)]
    step = 2 if len(steps) > 3 and min(steps) == median_high(steps) == 2 < max(steps) else 1
    rows: list[list[str]] = []
    gaps = set()
    for (_, cells), distance in zip(body, [0, *steps], strict=False):
        if distance > step and rows:
            gaps.add(len(rows))
        if len(cells) == width or (names and len(cells) < width):
            rows.append(cells + [""] * (width - len(cells)))
    title_line = numbered[0][0] if position else None
    return _Start(
        dialect, names, header_line, title_line, rows, len(body) - len(rows), gaps - {len(rows)}, step
    )


def _header_position(top: list[list[str]], reading: Reading) -> int | None:
    tokens = names_for("text", reading.columns, TOKEN_NAMES) | {"text"}
    for position, cells in enumerate(top if reading.header is not False else []):
        if any(map(TAG.fullmatch, cells)):
            break
        names = set(map(plain_name, cells))
        if len(cells) > 1 and names & tokens and (not position or names.intersection(TOKEN_NAMES["label"])):
            return position
    return 0 if reading.header and top else None


def looks_like_conll(source: Source, reading: Reading, expected: bool = False) -> bool:
    """Whether most lines are a token and its tags, or else single tokens in groups.

    Where tokens are `expected`, the groups may be few or short.
    """
    start = _start(source, reading)
    words, total, breaks = start.words, len(start.rows) + start.others, len(start.gaps)
    if not words:
        return False
    plain = len(words) >= 0.95 * total
    if len(words[0]) == 1:
        return plain and (0 < breaks < total - 1 if expected else 1 < breaks < total / 3)
    tagged = sum(any(TAG.fullmatch(cell) for cell in row[1:]) for row in words)
    bare = sum(bool(BARE_TAG.fullmatch(row[-1])) for row in words)
    if 2 * tagged > total or (3 * tagged > total and bare + 1 >= total):
        return True
    first, names = [row[0] for row in start.rows], set(map(plain_name, start.names or []))
    ends = [start.rows[position - 1] for position in start.gaps]
    grouped = all(names.intersection(TOKEN_NAMES[role]) for role in ("text", "sentence"))
    return plain and (
        (mostly(TAG.fullmatch, first) and "O" in first and any(tag.startswith("B-") for tag in first))
        or (grouped and (expected or names.isdisjoint(TOKEN_NAMES["label"]) or "tag" in "".join(names)))
        or (breaks > 0 and "2" in first and counts_tokens(first, start.gaps))
        or 2 * sum(any(map(FULL_STOP.fullmatch, row)) for row in ends) > breaks
    )


def has_one_token_a_line(source: Source, reading: Reading) -> bool:
    """A weaker sign, which is enough where the file is known to be of an entity task."""
    start = _start(source, reading)
    return len(start.words) >= 0.95 * (len(start.rows) + start.others)


def read_conll(source: Source, reading: Reading, labelled: bool | None, notes: Notes) -> Iterator[Tagged]:
    start = _start(source, reading)
    notes.detected |= {"format": "conll", "delimiter": start.dialect.delimiter, "header": bool(start.names)}
    if start.title_line:
        notes.warn(
            source.path, "above the header, so taken for a title and left out.", f"line {start.title_line}"
        )
    width = len(start.names or next(iter(start.rows), ())) or 1 + bool(labelled)
    table = FileTable(source.path, start.names, width, start.rows or [["", *["O"] * (width - 1)]])
    layout = choose_layout(table, start.gaps, reading, labelled, notes)
    return sentences_of(_rows(source, reading, start, table, layout.chosen, notes), table, layout, notes)


def _rows(
    source: Source, reading: Reading, start: _Start, table: FileTable, chosen: Chosen, notes: Notes
) -> Iterator[TokenRow]:
    dialect, width, token_first = start.dialect, table.width, chosen["text"] == [0]
    lines = read_lines(source, max(reading.skip_lines, start.header_line))
    if "sentence" in chosen and dialect.delimiter not in "\t ":  # A quoted token may be a line break.
        records = split_records(source.path, lines, replace(dialect, padded=True), notes)
        split = (
            (n, dialect.delimiter.join(row), [c.strip() for c in row[: filled(row)]]) for n, row in records
        )
    else:
        split = ((number, line, _split(line, dialect, token_first)) for number, line in lines)
    above, document, identifier = -start.step, 0, ""
    for number, line, cells in split:
        after_gap = number - above > start.step
        if line.startswith("-DOCSTART-"):
            above, document = -start.step, document + 1
        elif cells and after_gap and _is_comment(line, cells, width):
            identifier = match[1] if (match := _SENTENCE_ID.match(line)) else identifier
            document += line.startswith("# newdoc")
            notes.detected["comments"] = notes.detected.get("comments", 0) + 1
        elif cells == start.names:
            notes.warn(source.path, "the header again, left out.", f"line {number}")
        elif cells:
            cells = _fitted(line, cells, table, dialect, chosen, number)
            by_role = {"id": identifier} | {role: cells[index] for role, (index,) in chosen.items()}
            yield TokenRow(number, by_role, after_gap, document)
            above, identifier = number, ""


def _fitted(
    line: str, cells: list[str], table: FileTable, dialect: Dialect, chosen: Chosen, number: int
) -> list[str]:
    """A line's cells, with at least the table's width."""
    width, tabs = table.width, dialect.delimiter == "\t"
    if len(cells) != width and tabs and "\t" not in line:
        cells = _split(line, Dialect(" "))
    if len(cells) == width - 1 and not tabs and line[0] == " " and TAG.fullmatch(cells[-1]):
        cells = ["", *cells]
    spaced = dialect.delimiter == " "
    if "label" in chosen and len(cells) <= chosen["label"][0]:
        problem = "has no tag. Add one, such as O."
    elif len(cells) > width == 1:
        problem = "is not one token. Put one on each line, or set `format: text` if each line is a text."
    elif not tabs and (len(cells) > width or (len(cells) < width and (spaced or not table.names))):
        problem = (
            f"has {len(cells)} columns where the others have {width}. If a token or a tag holds the "
            "delimiter, separate the columns with tabs."
        )
    elif len(cells) <= chosen["text"][0] and not table.names:
        problem = "has no token. Fill it in, or remove the line."
    else:
        return cells + [""] * (width - len(cells))
    title = f" If it is a title, set `skip_lines: {number}`." if number <= 3 and not table.names else ""
    raise InputError(f"{table.place(number)}: {shown(line)} {problem}{title}")
