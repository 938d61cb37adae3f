"""CoNLL: a token on each line, with its tag, and an empty line after each sentence."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby, pairwise
from statistics import median_high
from typing import NamedTuple

from sarto.configs.errors import InputError
from sarto.configs.schema.reading import Reading
from sarto.corpus.readers import limits
from sarto.corpus.readers.columns import TAGGED_NAMES, MissingColumn, choose_columns, names_for, plain_name
from sarto.corpus.readers.findings import Notes, shown
from sarto.corpus.readers.formats.header import filled
from sarto.corpus.readers.source import Source, read_lines
from sarto.corpus.readers.table import FileTable

TAG = re.compile(r"O|[BIESLUM][-_]\S.*")
_BARE_TAG = re.compile(r"[A-Z][A-Z_-]*")
_CHUNKS = re.compile(r"[BIES]-(NP|VP|PP)")
_SENTENCE_ID = re.compile(r"#\s*(?:sent_)?id\b\s*=?\s*(\S+)")
_SAMPLE_LINES = 5000
_LONG_SENTENCE = 2000


class Tagged(NamedTuple):
    tokens: list[str]
    tags: list[str] | None
    """`read_tagged` gives valid BIO, whatever the file's scheme."""
    id: str | None
    line: int


@dataclass(frozen=True)
class _LineFormat:
    delimiter: str
    width: int
    token: int
    tag: int | None
    header_line: int = 0


def _split(line: str, delimiter: str) -> list[str]:
    if delimiter == " ":
        return re.split(r"[ \t]+", line.strip(" \t"), maxsplit=limits.COLUMNS) if line.strip() else []
    # A quote is a token like any other, unless a spreadsheet put it there.
    quoted = len(line) < 1000 and re.match(r'""""|"[^"]+"' if delimiter != "\t" else r'""""(\t|$)', line)
    cells = next(csv.reader([line], delimiter=delimiter)) if quoted else line.split(delimiter, limits.COLUMNS)
    if delimiter != "\t" and line.startswith(delimiter * 2) and filled(cells):
        cells[:2] = [delimiter]
    return [cell.strip(" \t") for cell in cells[: filled(cells)]]


def _is_comment(line: str, cells: list[str], layout: _LineFormat) -> bool:
    """`# O` and `#metoo B-EVENT` are tokens."""
    if not line.startswith("#"):
        return False
    if re.match(r"#+ *[\w.-]+( [\w.-]+)? *= ", line):
        return True
    if len(cells) != layout.width:
        return not TAG.fullmatch(cells[-1])
    return layout.width > 1 and not any(
        TAG.fullmatch(cell) or _BARE_TAG.fullmatch(cell) for cell in cells[1:]
    )


def _sample(source: Source, reading: Reading) -> list[tuple[int, str]]:
    sample, size = [], 0
    for number, line in read_lines(source, reading.skip_lines):
        size += len(line)
        comment = line.startswith("#") and not TAG.fullmatch(line.rsplit(maxsplit=1)[-1])
        if line.strip() and not comment and not line.startswith("-DOCSTART-"):
            sample.append((number, line))
        if len(sample) >= _SAMPLE_LINES or size > 1 << 20:
            break
    return sample


def _delimiter(sample: list[tuple[int, str]]) -> str:
    lines = [line.strip()[1:] for _, line in sample]
    return next((mark for mark in "\t;," if 2 * sum(mark in line for line in lines) > len(lines)), " ")


def looks_like_conll(source: Source, reading: Reading, expected: bool = False) -> bool:
    """Whether most lines are a token and its tags, or else single tokens in groups.

    Where tokens are `expected`, the groups may be few or short.
    """
    sample = _sample(source, reading)
    delimiter = reading.delimiter or _delimiter(sample)
    rows = [cells for _, line in sample if (cells := _split(line, delimiter))]
    if not rows:
        return False
    width = median_high(map(len, rows))
    regular = [row for row in rows if len(row) == width and not any(" " in cell for cell in row)]
    if width == 1:
        breaks = sum(after - before > 1 for (before, _), (after, _) in pairwise(sample))
        grouped = 0 < breaks < len(rows) - 1 if expected else 1 < breaks < len(rows) / 3
        return len(regular) >= 0.95 * len(rows) and grouped
    tagged = sum(any(TAG.fullmatch(cell) for cell in row[1:]) for row in regular)
    bare = sum(bool(_BARE_TAG.fullmatch(row[-1])) for row in regular)
    return 2 * tagged > len(rows) or (3 * tagged > len(rows) and bare + 1 >= len(rows))


def has_one_token_a_line(source: Source, reading: Reading) -> bool:
    """A weaker sign, which is enough where the file is known to be of an entity task."""
    sample = _sample(source, reading)
    return sum(len(line.split()) == 1 for _, line in sample) >= 0.95 * len(sample)


def _layout(source: Source, reading: Reading, labelled: bool | None, notes: Notes) -> _LineFormat:
    sample = _sample(source, reading)
    delimiter = reading.delimiter or _delimiter(sample)
    numbered = [(number, cells) for number, line in sample if (cells := _split(line, delimiter))]
    if not numbered:
        return _LineFormat(delimiter, 2, 0, 1) if labelled else _LineFormat(delimiter, 1, 0, None)
    notes.detected |= {"format": "conll", "delimiter": delimiter, "header": False}
    first = [plain_name(cell) for cell in numbered[0][1]]
    tokens = names_for("text", reading.columns, TAGGED_NAMES) | {"text"}
    named = len(first) > 1 and not tokens.isdisjoint(first) and not any(map(TAG.fullmatch, numbered[0][1]))
    if reading.header or (reading.header is None and named):
        line, names = numbered[0]
        notes.detected["header"] = True
        table = FileTable(source.path, names, len(names), [])
        chosen = choose_columns(table, reading.columns, labelled, notes, TAGGED_NAMES)
        return _LineFormat(
            delimiter, len(names), chosen["text"][0], next(iter(chosen.get("label", ())), None), line
        )

    rows = [cells for _, cells in numbered]
    width = median_high(map(len, rows))
    columns = list(zip(*(row for row in rows if len(row) == width), strict=True))
    given = reading.columns
    if isinstance(given.text, str | tuple) or isinstance(given.label, str | tuple):
        role = "text" if isinstance(given.text, str) else "label"
        raise MissingColumn(f"{source.path} has no header, so give `columns` as numbers.", role)
    if (given.text or 0) > width or (labelled and (given.label or 0) > width):
        raise InputError(f"{source.path} has only {width} columns. Correct `columns`.")
    numbers = (i for i, column in enumerate(columns[:-1]) if not all(map(str.isdigit, column)))
    token = given.text - 1 if given.text else next(numbers, 0 if width < 3 else width - 1)
    if labelled is False or (given.label or 0) > width:
        tag = None
    else:
        tag = given.label - 1 if given.label else _tag_column(source, columns, token)
    if tag is None and labelled:
        raise InputError(
            f"{source.path} line {numbered[0][0]}: found no column of tags such as O and B-PER in "
            f"{shown(sample[0][1])}. Add them, or set `columns.label` or `delimiter`."
        )
    notes.detected["columns"] = {"text": token + 1, **({} if tag is None else {"label": tag + 1})}
    return _LineFormat(delimiter, width, token, tag)


def _tag_column(source: Source, columns: list[tuple[str, ...]], token: int) -> int | None:
    def mostly(pattern: re.Pattern[str], column: tuple[str, ...]) -> bool:
        return 2 * sum(bool(pattern.fullmatch(cell)) for cell in column) > len(column)

    others = {index: column for index, column in enumerate(columns) if index != token}
    found = [
        i
        for i, column in others.items()
        if mostly(TAG, column) or ("O" in column and mostly(_BARE_TAG, column))
    ]
    # CoNLL-2003 has phrase chunks, in the same notation, before its entities.
    found = [i for i in found if not any(map(_CHUNKS.fullmatch, columns[i]))] or found[-1:]
    if len(found) > 1:
        raise InputError(
            f"{source.path}: columns {' and '.join(str(index + 1) for index in found)} all hold tags. Set "
            "`columns.label` to the one to learn."
        )
    return found[0] if found else None


def read_conll(source: Source, reading: Reading, labelled: bool | None, notes: Notes) -> Iterator[Tagged]:
    layout = _layout(source, reading, labelled, notes)
    lines = (
        (number, line, [] if line.startswith("-DOCSTART-") else _split(line, layout.delimiter))
        for number, line in read_lines(source, max(reading.skip_lines, layout.header_line))
    )
    identifier = None
    for has_tokens, group in groupby(lines, key=lambda item: bool(item[2])):
        if not has_tokens:
            continue
        tokens: list[str] = []
        tags: list[str] = []
        start = 0
        for number, line, cells in group:
            if not tokens and _is_comment(line, cells, layout):
                identifier = match[1] if (match := _SENTENCE_ID.match(line)) else identifier
                notes.detected["comments"] = notes.detected.get("comments", 0) + 1
                continue
            if len(cells) != layout.width and layout.delimiter == "\t" and "\t" not in line:
                cells = _split(line, " ")
            start = start or number
            if problem := _fault(cells, layout, len(tokens)):
                raise InputError(f"{source.path} line {number}: {shown(line)} {problem}")
            tokens.append(cells[layout.token])
            if layout.tag is not None:
                tags.append(cells[layout.tag])
        if len(tokens) > _LONG_SENTENCE:
            message = f"a sentence of over {_LONG_SENTENCE:,} tokens. Empty lines may be missing."
            notes.warn(source.path, message, f"line {start}")
        if tokens:
            yield Tagged(tokens, None if layout.tag is None else tags, identifier, start)
            identifier = None


def _fault(cells: list[str], layout: _LineFormat, position: int) -> str | None:
    if position >= limits.SENTENCE_TOKENS:
        return f"is past {limits.SENTENCE_TOKENS:,} tokens, the limit. Put an empty line after each sentence."
    if len(cells) <= layout.token or not cells[layout.token]:
        return "has no token. Fill it in, or remove the line."
    if layout.tag is not None and (len(cells) <= layout.tag or not cells[layout.tag]):
        return "has no tag. Add one, such as O."
    if len(cells) != layout.width and layout.delimiter != "\t" and layout.width > 1:
        return (
            f"has {len(cells)} columns where the others have {layout.width}. If a token holds the delimiter, "
            "separate the columns with tabs."
        )
    if len(cells) > layout.width == 1:
        return "is not one token. Put one on each line, or set `format: text` if each line is a text."
    return None
