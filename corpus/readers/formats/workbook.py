"""Excel workbooks."""

import datetime
import re
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import islice
from operator import itemgetter
from pathlib import Path
from typing import Any

import openpyxl

from sarto.configs.errors import InputError, suggest
from sarto.configs.schema.reading import Reading
from sarto.corpus.readers.findings import Notes
from sarto.corpus.readers.formats.header import filled, find_table, named_header
from sarto.corpus.readers.table import FileTable, Record

_ESCAPED_CONTROL = re.compile(r"_x(00[01][0-9A-Fa-f])_")


def open_workbook(path: Path, reading: Reading, notes: Notes) -> FileTable:
    with _opened(path) as book:
        name = _choose_sheet(path, book, reading, notes)
    notes.detected["sheet"] = name

    def records(notes: Notes) -> Iterator[Record]:
        with _opened(path) as book:
            yield from _rows(path, book[name], reading.skip_lines, notes)

    return find_table(path, records, reading, notes, unit="row")


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with path.open("rb") as file:  # Given a name, openpyxl insists on its extension.
            with warnings.catch_warnings(action="ignore"):  # They are about styles.
                book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            with closing(book):
                yield book
    except InputError:
        raise
    except Exception as error:  # openpyxl lets through whatever its parsers raise.
        raise InputError(f"{path} is a damaged workbook ({error}). Save it again from Excel.") from None


def _choose_sheet(path: Path, book: Any, reading: Reading, notes: Notes) -> str:
    sheets = {sheet.title: sheet for sheet in book.worksheets}
    if reading.sheet is not None:
        if reading.sheet not in sheets:
            raise InputError(f"{path} has no sheet {reading.sheet!r}. {suggest(reading.sheet, sheets)}")
        return reading.sheet
    tops = {
        name: top
        for name, sheet in sheets.items()
        if sheet.sheet_state == "visible"
        and (top := list(islice(filter(itemgetter(1), _rows(path, sheet, 0, Notes())), 50)))
    }
    if len(tops) <= 1:
        return str(next(iter(tops or sheets)))
    tables = [name for name, top in tops.items() if named_header(top, reading) is not None]
    if len(tables) != 1:
        raise InputError(f"{path} has several sheets: {', '.join(tops)}. Set `sheet` to one of them.")
    notes.warn(path, f"only the sheet {tables[0]!r} is read. Set `sheet` to confirm or change that.")
    return str(tables[0])


def _rows(path: Path, sheet: Any, skip: int, notes: Notes) -> Iterator[Record]:
    sheet.reset_dimensions()  # Some programs state a wrong size, at which openpyxl would stop.
    for number, row in enumerate(sheet.iter_rows(min_row=skip + 1), start=skip + 1):
        if any(cell.data_type == "e" for cell in row):
            notes.warn(path, "a cell holds an error such as #NAME? in place of a value.", f"row {number}")
        cells = [_shown_text(cell) for cell in row]
        yield number, cells if filled(cells) else []


def _shown_text(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, str):
        value = _ESCAPED_CONTROL.sub(lambda match: chr(int(match[1], 16)), value)
        return str(value).replace("\r\n", "\n")
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float) and value == int(value):
        return str(int(value)).zfill(len(cell.number_format) if re.fullmatch("0+", cell.number_format) else 0)
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return str(value.date())
    return str(value)
