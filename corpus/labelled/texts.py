"""Texts, or pairs of texts, with one label, several labels or a number."""

import math
from collections import Counter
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
from sarto.corpus.readers.findings import shown
from sarto.corpus.readers.table import SAMPLE_ROWS, cell_text

_FEW_ROWS = 4


def read_classes(path: Path | str, reading: Reading, labelled: bool | None, notes: Notes) -> Iterator[Item]:
    for row in read_rows(path, reading, labelled, notes):
        yield _item(row, row.label, () if row.label is None else (row.label,))


def read_label_sets(
    path: Path | str, reading: Reading, labelled: bool | None, notes: Notes
) -> Iterator[Item]:
    """From one column of lists, or from one column for each label. An empty cell is a row without any."""
    sample, rows = _sampled(path, reading, labelled, notes)
    if len(reading.columns.given("label")) > 1:
        yield from _from_columns(path, rows, reading, notes)
        return
    lists = LabelCells(sample, reading)
    if len(lists.separators) > 1:
        first, *others = map(repr, lists.separators)
        notes.warn(
            path,
            f"labels are split at {first}, so {' and '.join(others)} stays inside a label. Set "
            "`label_separator` to confirm or change that.",
        )
    if lists.unsplit:
        notes.warn(path, f"{shown(lists.unsplit)} counts as one label. If it is not, set `label_separator`.")
    for row in rows:
        labels = lists.labels(_cell(row), f"{path} {_place(row, notes)}") if row.cells else None
        yield _item(row, labels, labels or ())


def _from_columns(path: Path | str, rows: Iterator[Row], reading: Reading, notes: Notes) -> Iterator[Item]:
    """A label is spelt as in `columns`, so the files' headers need not agree in case."""
    given, counts = reading.columns.given("label"), Counter[str]()
    first_blank, has_zeros = None, False
    for row in rows:
        labels: list[str] | None = None
        if row.cells:
            if len(row.cells) < len(given):
                raise InputError(f"{path}: two of the label columns have the same header. Rename one.")
            labels, place = [], _place(row, notes)
            for column, (header, cell) in zip(given, row.cells.items(), strict=True):
                name = column if isinstance(column, str) else header
                counts[name] += (has := ticked(cell, name, f"{path} {place}"))
                if has:
                    labels.append(name)
                elif str(cell_text(cell)).strip():
                    has_zeros = True
                else:
                    first_blank = first_blank or place
        yield _item(row, labels, labels or ())
    if first_blank and has_zeros:
        notes.warn(path, "an empty cell counts as 0, here and below. Fill in any that are not.", first_blank)
    if counts.total() and (unused := [name for name, count in counts.items() if not count]):
        notes.warn(path, f"no row has a 1 for {listed(unused)}.")


def read_values(path: Path | str, reading: Reading, labelled: bool | None, notes: Notes) -> Iterator[Item]:
    """Every row has a value, or none has."""
    if reading.labels or len(reading.columns.given("label")) > 1:
        remedy = "Remove `labels`" if reading.labels else "Give `columns.label` one column"
        raise InputError(f"{path}: a regression learns one number for each row. {remedy}.")
    sample, rows = _sampled(path, reading, labelled, notes)
    marks = {reading.decimal} if reading.decimal else decimal_marks(sample)
    count, total, value, first_without = 0, 0.0, None, None
    for row in rows:
        place = _place(row, notes)
        value = to_number(_cell(row), marks, f"{path} {place}")
        if not marks and is_ambiguous(_cell(row)):
            guess = "a point before three digits is read as a decimal mark"
            notes.warn(path, f"{guess}. If it marks thousands, set `decimal: comma`.", place)
        if value is None:
            first_without = first_without or place
        else:
            count, total = count + 1, total + value
        if first_without and (labelled or count):
            raise InputError(f"{path} {first_without}: no value. Fill it in, or remove the row.")
        yield _item(row, value, ())
    if value and count > _FEW_ROWS and math.isclose(total, 2 * value, rel_tol=1e-6):
        notes.warn(path, "its value is the sum of all others. If it is a row of totals, remove it.", place)


def _sampled(
    path: Path | str, reading: Reading, labelled: bool | None, notes: Notes
) -> tuple[list[Any], Iterator[Row]]:
    """The first label cells of a file, to tell their notation by, and all its rows."""
    rows = read_rows(path, reading, labelled, notes, raw=True)
    first = list(islice(rows, 0 if labelled is False else SAMPLE_ROWS))
    return list(map(_cell, first)), chain(first, rows)


def _cell(row: Row) -> Any:
    return next(iter(row.cells.values()), None)


def _place(row: Row, notes: Notes) -> str:
    unit = "row" if notes.detected.get("format") in ("xlsx", "parquet", "arrow") else "line"
    return f"{unit} {row.line}"


def _item(row: Row, gold: Any, labels: Sequence[str]) -> Item:
    given = row.text if row.text_pair is None else TextPair(row.text, row.text_pair)
    return Item(row.text, given, gold, labels, row.id, row.line, row.group)
