"""Texts with their labels and ids, from any kind of table."""

import re
from collections.abc import Iterator, Mapping
from itertools import pairwise
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

from sarto.configs.errors import InputError
from sarto.configs.schema.reading import Reading
from sarto.corpus.readers.columns import choose_columns, note_left_out, values_of
from sarto.corpus.readers.findings import Notes, shown
from sarto.corpus.readers.formats.delimited import open_delimited
from sarto.corpus.readers.formats.folders import open_folders
from sarto.corpus.readers.formats.json_records import open_json
from sarto.corpus.readers.label_file import with_labels
from sarto.corpus.readers.source import Source, open_source
from sarto.corpus.readers.table import FileTable

_MORE_TEXT = "For more input, set `columns.text_pair`, or give `columns.text` several columns to join. "


class Row(NamedTuple):
    text: str
    """As it stands in the file, outer spaces included."""
    label: str | None
    id: str | None
    line: int
    """Where it starts: a line of a text file, or a row of a sheet, Parquet or Arrow file."""
    text_pair: str | None = None
    group: str | None = None
    cells: Mapping[str, Any] = MappingProxyType({})
    """With `raw`, what each label column holds, by its header or number: a text, number, list or None."""


def read_rows(
    path: Path | str,
    reading: Reading,
    labelled: bool | None = None,
    notes: Notes | None = None,
    *,
    raw: bool = False,
) -> Iterator[Row]:
    """Stream a file's rows. Labels are required (True), ignored (False), or read if there are any (None).

    With `raw`, a row has `cells` and no `label`, and only the label's column is required.
    """
    notes = notes or Notes()
    yield from rows_of(open_source(path, reading, notes), reading, labelled, notes, raw)


def open_table(source: Source, reading: Reading, labelled: bool | None, notes: Notes) -> FileTable:
    if reading.own_split is not None and source.format != "json":
        raise InputError(f"{source.path} is not a JSON object, so it has no splits. Remove `split`.")
    if reading.own_label_file is None or labelled is False:
        return _open_format(source, reading, labelled, notes)
    texts = _open_format(source, reading, False, notes)
    chosen = (
        choose_columns(texts, reading.columns, False, Notes())
        if texts.names or texts.sample
        else {"text": [0]}
    )
    plain = Reading(encoding=reading.encoding, header=False, delimiter=None if "id" in chosen else "tab")
    labels = _open_format(open_source(reading.own_label_file, plain, Notes()), plain, True, Notes())
    return with_labels(texts, chosen, labels, notes)


def _open_format(source: Source, reading: Reading, labelled: bool | None, notes: Notes) -> FileTable:
    match source.format:
        case "folders":
            return open_folders(source.path, reading, labelled, notes)
        case "json":
            return open_json(source, reading, notes)
        case "parquet" | "arrow":
            from sarto.corpus.readers.formats.arrow import open_arrow

            return open_arrow(source)
        case "xlsx":
            from sarto.corpus.readers.formats.workbook import open_workbook

            return open_workbook(source.path, reading, notes)
        case "csv" | "text" | "label_first":
            return open_delimited(source, reading, labelled, notes)
    raise InputError(
        f"{source.path} is {source.format.upper()}, not a table of texts. Use it "
        f"{'with `kind: ner`' if source.format == 'conll' else 'in a corpus'}, or name another file."
    )


def rows_of(
    source: Source, reading: Reading, labelled: bool | None, notes: Notes, raw: bool = False
) -> Iterator[Row]:
    table = open_table(source, reading, labelled, notes)
    if table.names is None and not table.sample:
        return
    chosen = choose_columns(table, reading.columns, labelled, notes)
    note_left_out(table, chosen, reading.columns, labelled, notes, _MORE_TEXT)
    if reading.columns.text is None:
        _note_numbered_tokens(table, chosen["text"][0], notes)
    headers = [str(table.name(index)) for index in chosen.get("label", ())]
    if len(headers) > 1 and not raw:
        raise InputError(f"{table.path}: `columns.label` lists several columns. Set `kind: multilabel`.")
    labels = AllOrNone(labelled, "label")
    is_corpus = labelled is False and not notes.for_prediction
    if is_corpus and len(chosen) == len(chosen["text"]) == 1:  # It has millions of these.
        for line, (value,) in table.read(chosen["text"]):
            yield Row(table.text(value, line, "text"), None, None, line)
        return
    for line, values in table.by_role(chosen):
        parts = [table.text(value, line, "text") for value in values["text"]]
        text = "\n".join(filter(str.strip, parts)) if len(parts) > 1 else parts[0]
        pair = table.text(values["text_pair"][0], line, "text_pair") if "text_pair" in values else None
        if not is_corpus and not (text.strip() and (pair is None or pair.strip())):
            notes.warn(table.path, "the text is empty.", f"{table.unit} {line}")
        row = Row(text, None, table.key(values, line, "id"), line, pair, table.key(values, line, "group"))
        if headers and raw:
            row = row._replace(cells=dict(zip(headers, values["label"], strict=True)))
        elif headers:
            row = row._replace(label=_label(values["label"][0], table, line, reading, notes))
            labels.check(row.label is not None, table, line)
        yield row


def _note_numbered_tokens(table: FileTable, text: int, notes: Notes) -> None:
    """Without tags and empty lines, CoNLL cannot be told from a list of words with numbered classes."""
    numbers = values_of(table, 0)
    if not text or numbers[:3] not in (["0", "1", "2"], ["1", "2", "3"]):
        return
    counted = all(b == numbers[0] or b == str(int(a) + 1) for a, b in pairwise(numbers))
    if counted and numbers[0] in numbers[1:] and all(len(w.split()) == 1 for w in values_of(table, text)):
        notes.warn(
            table.path,
            "the rows look like numbered tokens, and each is read as a text of its own. If they are tokens, "
            "put an empty line after each sentence. If they are not, set `columns.text`.",
        )


def _label(cell: Any, table: FileTable, line: int, reading: Reading, notes: Notes) -> str | None:
    if isinstance(cell, list) and len(cell) <= 1:  # Annotation tools write a list even for one label.
        cell = cell[0] if cell else None
    written = table.text(cell, line, "label")
    if not (label := written.strip()):
        return None
    if label != written:
        notes.warn(table.path, "spaces around the label are dropped.", f"{table.unit} {line}")
    return label_name(label, reading, table.place(line)) if reading.labels else label


def label_name(label: str, reading: Reading, place: str) -> str | None:
    """What `labels` calls a number. Anything else is its own name. -1 marks a row without a label."""
    if not reading.labels or not (match := re.fullmatch(r"(-1|[0-9]{1,9})([.,]0+)?", label)):
        return label
    if (number := int(match[1])) >= len(reading.labels):
        raise InputError(
            f"{place}: {shown(label)} has no name, since `labels` names 0 to {len(reading.labels) - 1}. Add "
            "the missing names. If the file counts from 1, put an unused name first."
        )
    return reading.labels[number] if number >= 0 else None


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
