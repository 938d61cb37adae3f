"""Finding a table in rows of cells, from a delimited file or a sheet: its title, header and width."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from sarto.configs.errors import InputError
from sarto.configs.schema.reading import Reading
from sarto.corpus.readers import limits
from sarto.corpus.readers.columns import PAIRS, are_ids, is_number, names_for, plain_name, repeats
from sarto.corpus.readers.findings import Notes, shown
from sarto.corpus.readers.table import FileTable, Record, first_items, size_of

_TITLE_ROWS = 20
_DEFAULT_NAME = re.compile(r"(?i)(v|x|var|col|column)[ _]?[1-9]")
_NAME = re.compile(r"[^\W\d][\w.()/#:-]*( [\w.()/#:-]+){0,2}")


def filled(cells: Sequence[str]) -> int:
    """A row's width without its trailing separators. It is 0 for an empty row."""
    width = len(cells)
    while width and not cells[width - 1].strip():
        width -= 1
    return width


def named_header(records: Sequence[Record], reading: Reading) -> int | None:
    """The position of a row that is a header by its names. A lone `comment` may be somebody's text."""
    texts, labels, ids = (names_for(role, reading.columns) for role in ("text", "label", "id"))
    texts, labels = texts | {*PAIRS, "tokens"}, labels | {"tags", "ner_tags"}
    width = max((filled(cells) for _, cells in records[:1]), default=0)
    usual = _usual_width(records)
    divided = 2 * sum(len(cells) > 1 for _, cells in records) > len(records)
    for position, (_, cells) in enumerate(records[:_TITLE_ROWS]):
        names = [plain_name(cell[:100]) for cell in cells[: min(filled(cells), limits.COLUMNS)]]
        roles = sum(not known.isdisjoint(names) for known in (texts, labels, ids))
        if roles > 1 and len(names) > 1 and all(len(name) < 100 for name in names):
            return position
        if len(names) == usual == 1 and names[0] in texts | {"label"}:
            if position == 0 or names[0] in ("text", plain_name(reading.columns.text)):
                return position
        elif roles and divided and len(names) >= max(usual, 2) and (position == 0 or width < len(names)):
            below = records[position + 1 :]
            if all(len(name) <= 64 for name in names) and not _recurs(cells, below):
                return position
        width = max(width, len(names))
    return None


def find_table(
    path: Path,
    records: Callable[[Notes], Iterator[Record]],
    reading: Reading,
    notes: Notes,
    unit: str = "line",
    delimiter: str | None = None,
) -> FileTable:
    """`records` streams the rows, from the top at each call. An empty line has no cells."""
    sample = first_items((record for record in records(Notes()) if filled(record[1])), size_of)
    for line, cells in sample:
        if len(cells) > limits.COLUMNS:
            raise InputError(
                f"{path} {unit} {line}: more than {limits.COLUMNS:,} columns, the limit. Check `delimiter`."
            )
    position = _header_position(f"{path} {unit}", sample, reading)
    header_line, header = (0, []) if position is None else sample[position]
    body = sample if position is None else sample[position + 1 :]
    width = max(filled(header), 1) if header else _usual_width(body)
    names = [name.strip() for name in header[:width]] if header else None
    if header and body and _has_row_names(width, body):
        width, names = width + 1, ["", *(names or [])]
    notes.detected["header"] = bool(header)
    notes.detected["skip_lines"] = header_line - 1 if header else reading.skip_lines
    if position:
        notes.warn(path, "this is above the header, so it is skipped as a title.", f"{unit} {sample[0][0]}")
    remedy = "Remove it" if unit == "row" else "Put quotes around a text that holds the delimiter"
    if width == 1 and unit == "line":
        remedy = "Set `format: text` if each line is one text"

    endings = Counter(cells[width - 1] for _, cells in body if filled(cells) == width)

    def mended(line: int, cells: list[str], ends_in_text: bool) -> list[str]:
        """A row that runs on into columns which the header has and does not name."""
        if len(cells) <= len(header) and ends_in_text and delimiter:
            notes.warn(path, "text in unnamed columns is joined to the text before it.", f"{unit} {line}")
            return [*cells[: width - 1], delimiter.join(cells[width - 1 :])]
        if len(cells) <= len(header) and (endings[cells[width - 1]] or not delimiter):
            notes.warn(path, "text in unnamed columns is left out.", f"{unit} {line}")
            return cells
        raise InputError(
            f"{path} {unit} {line}: {len(cells)} columns where the table has {width}, the last being "
            f"{shown(cells[-1])}. {remedy}, or check `delimiter`, `quoting`, `quote_char` and `header`."
        )

    def read(wanted: Sequence[int]) -> Iterator[Record]:
        gap = 0  # Empty lines count once a row follows them.
        for line, cells in records(notes):
            if line <= header_line:
                continue
            if not cells:
                gap += 1
                continue
            empty = not (cells[0].strip() or filled(cells))
            if (gap or empty) and notes.for_prediction:
                message = "an empty row gets no answer, so any later answers move up."
                notes.warn(path, message, f"{unit} {line - gap}", gap + empty)
            gap = 0
            if empty:
                continue
            if len(cells) > width and filled(cells) > width:
                cells = mended(line, cells[: filled(cells)], wanted[0] == width - 1)
            if len(cells) < width:
                cells += [""] * (width - len(cells))
            if width > 1 and cells[:width] == header[:width]:
                notes.warn(path, "a repeated header is skipped.", f"{unit} {line}")
            else:
                yield line, [cells[index] for index in wanted]

    return FileTable(path, names, width, [(cells + [""] * width)[:width] for _, cells in body], read, unit)


def _header_position(place: str, sample: list[Record], reading: Reading) -> int | None:
    if reading.header is False or not sample:
        return None
    usual = _usual_width(sample)
    position = named_header(sample, reading)
    if position is not None:
        line, below = sample[position][0], sample[position + 1 :]
        unclear = usual == 1 and position and line == sample[position - 1][0] + 1
        if unclear or any(filled(cells) > 1 and _recurs(cells, below) for _, cells in sample[:position]):
            raise InputError(
                f"{place} {line}: this looks like the header, but the rows above it look like data. Move it "
                f"to the top, or set `skip_lines: {line - 1}` if they are a title, or `header: false`."
            )
        return position
    position = next((i for i, (_, cells) in enumerate(sample[:_TITLE_ROWS]) if filled(cells) >= usual), 0)
    if reading.header or any(isinstance(column, str) for column in reading.columns.given("text")):
        return position
    (line, cells), below = sample[position], sample[position + 1 :]
    if sum(bool(_DEFAULT_NAME.fullmatch(cell.strip())) for cell in cells) > 1 and not _recurs(cells, below):
        return position  # R's and Excel's names for columns that had none.
    if any(other == cells for _, other in below):
        return None
    if usual == 1 or _recurs(cells, below) or not all(_NAME.fullmatch(c.strip()) for c in cells if c.strip()):
        return None
    for index, cell in enumerate(cells):
        values = _column(below, index)
        numbered = all(map(is_number, values)) or (are_ids(values) and not are_ids([cell]))
        if len(values) > 1 and cell.strip() and numbered:
            return position
    if any(repeats(_column(below, index)) for index in range(len(cells))):
        raise InputError(
            f"{place} {line}: {', '.join(shown(cell) for cell in cells[: min(usual, 12)])} could be column "
            "names, or a data row with a unique label. Set `header: true` or `header: false`."
        )
    return None


def _usual_width(records: Sequence[Record]) -> int:
    """The commonest width. In a tie, the rows that have two columns or more, and of those the narrower."""
    widths = Counter(filled(cells) for _, cells in records)
    return max(widths, key=lambda width: (widths[width], width > 1, -width), default=1)


def _has_row_names(width: int, body: Sequence[Record]) -> bool:
    """R's write.table numbers the rows, and gives that column no place in the header."""
    return all(filled(cells) == width + 1 and cells[0].isdigit() for _, cells in body) and len(
        set(_column(body, 0))
    ) == len(body)


def _column(records: Sequence[Record], index: int) -> list[str]:
    return [cells[index].strip() for _, cells in records if index < len(cells) and cells[index].strip()]


def _recurs(cells: Sequence[str], below: Sequence[Record]) -> bool:
    """Whether a row shares a value with one below it, as a row of data shares its label."""
    own = {(index, cell.strip()) for index, cell in enumerate(cells) if cell.strip()}
    return any(
        other != cells and not own.isdisjoint(enumerate(cell.strip() for cell in other)) for _, other in below
    )
