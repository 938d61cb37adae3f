"""Texts, or pairs of texts, with one label, several labels or a number."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

from sarto.configs.errors import InputError
from sarto.configs.schema.reading import Reading
from sarto.corpus.labelled.label_sets import LabelCells, ticked
from sarto.corpus.labelled.labels import Item, TextPair, listed
from sarto.corpus.labelled.numbers import decimal_marks, is_ambiguous, to_number
from sarto.corpus.readers import Notes, Row, read_rows
from sarto.corpus.readers.table import SAMPLE_ROWS


def read_classes(path: Path | str, reading: Reading, labelled: bool | None, notes: Notes) -> Iterator[Item]:
    for row in read_rows(path, reading, labelled, notes):
        yield _item(row, row.label, () if row.label is None else (row.label,))


def read_label_sets(
    path: Path | str, reading: Reading, labelled: bool | None, notes: Notes
) -> Iterator[Item]:
    """From one column of lists, or from one column for each label. An empty cell is a row without any."""
    sample, rows = _sampled(path, reading, labelled, notes)
    lists = LabelCells(sample, reading)
    if len(lists.separators) > 1:
        first, *others = map(repr, lists.separators)
        notes.warn(
            path,
            f"labels are split at {first}, and {' and '.join(others)} can be part of one. Set "
            "`label_separator` to confirm or change that.",
        )
    used: dict[str, bool] = {}
    for row in rows:
        place, labels = _place(path, row, notes), None
        if len(row.cells) > 1:
            labels = sorted(name for name, cell in row.cells.items() if ticked(cell, name, place))
            used = {name: used.get(name) or name in labels for name in row.cells}
        elif row.cells:
            labels = lists.labels(_cell(row), place)
        yield _item(row, labels, labels or ())
    if labelled and (unused := [name for name in used if not used[name]]):
        notes.warn(path, f"no row has a 1 for {listed(unused)}.")


def read_values(path: Path | str, reading: Reading, labelled: bool | None, notes: Notes) -> Iterator[Item]:
    """Every row has a value, or none has."""
    if reading.labels or len(reading.columns.given("label")) > 1:
        remedy = "Remove `labels`" if reading.labels else "Give `columns.label` one column"
        raise InputError(f"{path}: a regression learns one number for each row. {remedy}.")
    sample, rows = _sampled(path, reading, labelled, notes)
    marks = {reading.decimal} if reading.decimal else decimal_marks(sample)
    has_values, first_without = bool(labelled), None
    for row in rows:
        place = _place(path, row, notes)
        value = to_number(_cell(row), marks, place)
        if not marks and is_ambiguous(_cell(row)):
            guess = "a point before three digits is read as a decimal mark. If it marks thousands, set"
            notes.warn(path, f"{guess} `decimal: comma`.", place.removeprefix(f"{path} "))
        if value is None:
            first_without = first_without or place
        else:
            has_values = True
        if has_values and first_without:
            raise InputError(f"{first_without}: no value. Fill it in, or remove the row.")
        yield _item(row, value, ())


def _sampled(
    path: Path | str, reading: Reading, labelled: bool | None, notes: Notes
) -> tuple[list[Any], Iterator[Row]]:
    """The first cells of a file's one label column, to tell their notation by, and all its rows."""
    rows = read_rows(path, reading, labelled, notes, raw=True)
    first = list(islice(rows, 0 if labelled is False else SAMPLE_ROWS))
    return [_cell(row) for row in first if len(row.cells) == 1], chain(first, rows)


def _cell(row: Row) -> Any:
    return next(iter(row.cells.values()), None)


def _place(path: Path | str, row: Row, notes: Notes) -> str:
    unit = "row" if notes.detected.get("format") in ("xlsx", "parquet", "arrow") else "line"
    return f"{path} {unit} {row.line}"


def _item(row: Row, gold: Any, labels: Sequence[str]) -> Item:
    given = row.text if row.text_pair is None else TextPair(row.text, row.text_pair)
    return Item(row.text, given, gold, labels, row.id, row.line, row.group)
