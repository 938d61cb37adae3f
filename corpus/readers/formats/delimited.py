"""CSV, TSV and lists of texts, which are told apart by their content, whatever the file is called."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from sarto.configs.errors import InputError
from sarto.configs.schema.reading import Reading
from sarto.corpus.readers.columns import are_ids, plain_name, repeats
from sarto.corpus.readers.findings import Notes
from sarto.corpus.readers.formats.header import filled, find_table, named_header
from sarto.corpus.readers.formats.lines import is_fasttext, open_label_first, open_lines, start_with_labels
from sarto.corpus.readers.formats.quoting import Dialect, Line, split_records
from sarto.corpus.readers.source import Source, read_lines
from sarto.corpus.readers.table import FileTable, Record, first_items

_DELIMITERS = "\t,;|"
_EXCEL_HINT = re.compile(r'"?sep=([^"])"?[,;\t]*')


def open_delimited(source: Source, reading: Reading, labelled: bool | None, notes: Notes) -> FileTable:
    if reading.format == "text":
        return open_lines(source, reading, notes)
    skip = reading.skip_lines
    if not skip and (hint := _EXCEL_HINT.fullmatch(source.first_line)):
        skip, reading = 1, reading.model_copy(update={"delimiter": reading.delimiter or hint[1]})
    window = first_items(read_lines(source, skip), lambda line: len(line[1]))
    if reading.format == "label_first" or _is_label_first(source, window, reading, labelled, notes):
        return open_label_first(source, reading, notes)
    dialect = _dialect(source, window, reading, labelled)
    if dialect is None:
        return open_lines(source, reading, notes)
    notes.detected |= {"format": "csv", "delimiter": dialect.delimiter, "quoting": dialect.quoting}
    if dialect.quoting is not False and not reading.quote_char and not reading.escape_char:
        _check_signs(source, window, dialect, notes)

    def records(notes: Notes) -> Iterator[Record]:
        return split_records(source.path, read_lines(source, skip), dialect, notes, with_empty=True)

    table = find_table(
        source.path, records, reading, notes, delimiter=dialect.delimiter + " " * dialect.padded
    )
    if table.width == 1 and not reading.delimiter:
        notes.detected["delimiter"] = None
    return table


def _is_label_first(
    source: Source, window: list[Line], reading: Reading, labelled: bool | None, notes: Notes
) -> bool:
    lines = [line for _, line in window if line.strip()]
    if reading.format or reading.own_label_file or reading.delimiter not in (None, " "):
        return False
    if is_fasttext(lines):
        return True
    if reading.delimiter:  # Spaces that do not make even columns.
        records = _try(source, window, Dialect.of(" ", reading))
        uneven = _evenness(records) < 1 and named_header(records, reading) is None
        return uneven and repeats([cells[0] for _, cells in records])
    found = start_with_labels(source, lines, labelled, own := Notes())
    if not own.warnings:
        return False
    table, forced = (
        _try(source, window, _dialect(source, window, reading, need)) for need in (None, labelled)
    )
    if _evenness(table) > 0.9 or named_header(table, reading) is not None:
        return False
    if labelled and not found and _share(forced) and _evenness(forced) < 1:
        raise InputError(own.warnings[0])
    notes.others += own.warnings
    return found


def _check_signs(source: Source, window: list[Line], dialect: Dialect, notes: Notes) -> None:
    """Refuse a table that makes better sense with single quotes or with backslashes."""
    d = re.escape(dialect.delimiter)
    opens, escapes = re.compile(rf"(^|{d}) ?'"), re.compile(rf"\\([\"'{d}]|$)")
    quoted, escaped = ([number for number, line in window if sign.search(line)] for sign in (opens, escapes))
    quote, escape = "`quote_char` to a single quote", "`escape_char` to a backslash"
    for lines, setting, other in (
        (escaped, escape, replace(dialect, quoting=True, escape="\\")),
        (quoted and escaped, f"{quote} and {escape}", replace(dialect, quoting=True, quote="'", escape="\\")),
        (quoted, quote, replace(dialect, quoting=True, quote="'")),
    ):
        if not lines or _evenness(records := _try(source, window, other)) < 1:
            continue
        usual = _try(source, window, dialect)
        if _evenness(usual) == 1 and len(usual) != len(records):
            continue
        kept = {tuple(cells) for _, cells in records}
        changed = [(line, cells) for line, cells in usual if tuple(cells) not in kept]
        doubled = any(re.match(r"'.*\w''\w", cell) for _, cells in changed for cell in cells)
        if changed and (
            _evenness(usual) < 1 or doubled or (other.quote == "'" and len(changed) >= max(3, len(usual) - 1))
        ):
            raise InputError(
                f"{source.path} line {lines[0]}: this is not standard CSV. Set {setting}, or "
                "`quoting: false` if those characters are part of the texts."
            )
        if changed and other.escape and other.quote == '"':
            message = f"a backslash is kept as text. If it escapes the next character, set {escape}."
            notes.warn(source.path, message, f"line {changed[0][0]}")


def _dialect(source: Source, window: list[Line], reading: Reading, labelled: bool | None) -> Dialect | None:
    """None stands for plain text, one a line."""
    lines = [line for _, line in window if line.strip()]
    if reading.delimiter:
        return _with_padding(reading.delimiter, lines, reading)
    dialects = [_with_padding(d, lines, reading) for d in _DELIMITERS if any(d in line for line in lines)]
    samples = {dialect: _try(source, window, dialect) for dialect in dialects}

    headers = [
        (position, -filled(records[position][1]), order)
        for order, records in enumerate(samples.values())
        if (position := named_header(records, reading)) is not None and filled(records[position][1]) > 1
    ]
    if headers:
        return dialects[min(headers)[2]]
    if reading.own_label_file and source.format == "text":  # No label is here for a comma to set off.
        dialects = [dialect for dialect in dialects if dialect.delimiter == "\t"]
    one_column = Dialect.of("\t", reading)
    first = plain_name(lines[0].strip('"')) if lines else ""
    if first in ("text", plain_name(reading.columns.text or "text")):
        return one_column

    fitting = [dialect for dialect in dialects if _share(samples[dialect]) >= 0.5]
    if fitting and fitting[0].delimiter == "\t":
        return fitting[0]
    tabular = [dialect for dialect in fitting if _looks_tabular(samples[dialect], dialect)]
    if tabular or (labelled and fitting):
        return max(tabular or fitting, key=lambda dialect: _evenness(samples[dialect]))
    for dialect in dialects:
        records = samples[dialect]
        if len(records) > 1 and all(len(cells) > filled(cells) == 1 for _, cells in records):
            return dialect  # One column, with trailing separators.
        is_table = source.format == "csv" and _share(records) == _evenness(records) == 1
        is_prose = dialect.padded or any(cell.startswith(" ") for _, cells in records for cell in cells[1:])
        if is_table and not is_prose and dialect.delimiter != "|":
            if len(records) > 1 or reading.header or reading.columns.text:
                return dialect
            raise InputError(
                f"{source.path} line {records[0][0]}: this could be one text, or columns. Set `format: text` "
                f'or `delimiter: "{dialect.delimiter}"`.'
            )
    return one_column if source.format == "csv" else None


def _with_padding(delimiter: str, lines: list[str], reading: Reading) -> Dialect:
    quote = re.escape(reading.quote_char or '"')
    bare = (re.sub(f"{quote}[^{quote}]*{quote}", "", line[:10_000]).rstrip(delimiter) for line in lines)
    counts = [(line.count(delimiter + " "), line.count(delimiter)) for line in bare]
    spaced, total = sum(count for count, _ in counts), sum(count for _, count in counts)
    padded = delimiter not in "\t " and spaced > 0.7 * total and all(0 < a == b for a, b in counts[:1])
    return Dialect.of(delimiter, reading, padded)


def _try(source: Source, window: list[Line], dialect: Dialect | None) -> list[Record]:
    """The sample's rows. A fault in its quotes is left for the reading proper to report."""
    if dialect is None:
        return []
    try:
        return list(split_records(source.path, window, dialect, Notes()))
    except InputError:
        return list(split_records(source.path, window, Dialect(dialect.delimiter, False), Notes()))


def _share(records: list[Record]) -> float:
    """How many rows have several columns."""
    return sum(filled(cells) > 1 for _, cells in records) / max(len(records), 1)


def _evenness(records: list[Record]) -> float:
    """How many rows have the commonest number of columns."""
    widths = Counter(filled(cells) for _, cells in records if filled(cells) > 1)
    return max(widths.values(), default=0) / max(len(records), 1)


def _looks_tabular(records: list[Record], dialect: Dialect) -> bool:
    """Whether the first or last column holds labels or ids. Prose has commas too, but not such columns."""
    rows = [cells[: filled(cells)] for _, cells in records if filled(cells) > 1]
    if len(rows) < 2 or (dialect.padded and _share(records) < 0.9):
        return False
    edges = ([row[0] for row in rows], [row[-1] for row in rows if not row[-1].startswith(" ")])
    # Repeated lines would make any of their parts look like a label.
    distinct = len({tuple(row) for row in rows})
    return any(
        2 * len(edge) > len(rows)
        and (are_ids(edge) or (repeats(edge) and len(set(edge)) < distinct))
        and not any(dialect.delimiter != other and other in cell for cell in edge for other in "\t;")
        for edge in edges
    )
