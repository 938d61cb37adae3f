"""Texts, or pairs of texts, with one label, several labels or a number."""

from collections.abc import Iterator
from pathlib import Path

from sarto.configs.schema.reading import Reading
from sarto.corpus.labelled.labels import Item
from sarto.corpus.readers import Notes, read_rows


def read_label_sets(
    path: Path | str, reading: Reading, labelled: bool | None, notes: Notes
) -> Iterator[Item]:
    for row in read_rows(path, reading, labelled, notes):
        labels = None if row.label is None else sorted({part.strip() for part in row.label.split(",")})
        yield Item(row.text, row.text, labels, labels or (), row.id, row.line)


def read_values(path: Path | str, reading: Reading, labelled: bool | None, notes: Notes) -> Iterator[Item]:
    for row in read_rows(path, reading, labelled, notes):
        yield Item(row.text, row.text, None if row.label is None else float(row.label), (), row.id, row.line)
