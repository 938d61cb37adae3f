"""Texts with their labels and ids, from any kind of table."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from sarto.configs.errors import InputError
from sarto.configs.schema.reading import Reading
from sarto.corpus.readers.columns import choose_columns
from sarto.corpus.readers.findings import Notes
from sarto.corpus.readers.formats.delimited import open_delimited
from sarto.corpus.readers.formats.json_records import open_json
from sarto.corpus.readers.source import Source, open_source
from sarto.corpus.readers.table import FileTable


class Row(NamedTuple):
    text: str
    """As it stands in the file, outer spaces included."""
    label: str | None
    id: str | None
    line: int
    """Where it starts: a line of a text file, or a row of a sheet, Parquet or Arrow file."""


def read_rows(
    path: Path | str, reading: Reading, labelled: bool | None = None, notes: Notes | None = None
) -> Iterator[Row]:
    """Stream a file's rows. Labels are required (True), ignored (False), or read if there are any (None)."""
    notes = notes or Notes()
    yield from rows_of(open_source(path, reading, notes), reading, labelled, notes)


def open_table(source: Source, reading: Reading, labelled: bool | None, notes: Notes) -> FileTable:
    match source.format:
        case "json":
            return open_json(source, reading, notes)
        case "parquet" | "arrow":
            from sarto.corpus.readers.formats.arrow import open_arrow

            return open_arrow(source)
        case "xlsx":
            from sarto.corpus.readers.formats.workbook import open_workbook

            return open_workbook(source.path, reading, notes)
        case "csv" | "text":
            return open_delimited(source, reading, labelled, notes)
    raise InputError(
        f"{source.path} is {source.format.upper()}, not a table of texts. Use it "
        f"{'with `kind: ner`' if source.format == 'conll' else 'in a corpus'}, or name another file."
    )


def rows_of(source: Source, reading: Reading, labelled: bool | None, notes: Notes) -> Iterator[Row]:
    table = open_table(source, reading, labelled, notes)
    if table.names is None and not table.sample:
        return
    chosen = choose_columns(table, reading.columns, labelled, notes)
    labels = AllOrNone(labelled, "label")
    for line, values in table.read(list(chosen.values())):
        text, label, identifier = table.text(values[0], line, "text"), None, None
        if labelled is not False and not text.strip():
            notes.warn(table.path, "the text is empty.", f"{table.unit} {line}")
        if "label" in chosen:
            written = table.text(values[1], line, "label")
            label = written.strip() or None
            if label and label != written:
                notes.warn(table.path, "spaces around the label are dropped.", f"{table.unit} {line}")
            labels.check(label is not None, table, line)
        if "id" in chosen:
            identifier = table.text(values[-1], line, "id").strip() or None
        yield Row(text, label, identifier, line)


class AllOrNone:
    """A file is labelled or it is not. A mixture usually means that a row was broken in two."""

    def __init__(self, required: bool | None, what: str) -> None:
        self._any, self._what = bool(required), what
        self._first_without: int | None = None

    def check(self, has_one: bool, table: FileTable, line: int) -> None:
        if has_one:
            self._any = True
        elif self._first_without is None:
            self._first_without = line
        if self._any and self._first_without is not None:
            title = table.names is None and self._first_without <= 3
            raise InputError(
                f"{table.place(self._first_without)}: no {self._what}. Fill it in, or remove the row."
                + (f" If it is a title, set `skip_lines: {self._first_without}`." if title else "")
            )
