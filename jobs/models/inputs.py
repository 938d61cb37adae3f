"""A file's rows in batches of bounded size, read as a model's task read its own."""

from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

from sarto.configs.schema.reading import Columns, Reading
from sarto.corpus.labelled.labels import Item
from sarto.corpus.readers import Notes
from sarto.corpus.readers.columns import MissingColumn
from sarto.corpus.readers.findings import shown
from sarto.jobs.models.folder import read_model_info
from sarto.jobs.models.lineage import task_columns

Batches = Iterator[list[Item]]

_ROWS = 2048
_CHARACTERS = 1_000_000


def open_batches(model: Path, file: Path, reading: Reading, labelled: bool, notes: Notes) -> Batches:
    """The first row is read at once, so that a wrong file fails before a model is loaded.

    The columns that the model's task named are used where `reading` names none and the file has them.
    """
    kind, remembered = read_model_info(model).kind, task_columns(model, str)
    given = reading.columns.model_dump(exclude_none=True)
    optional = {r: name for r, name in remembered.items() if r not in given and name not in given.values()}
    while True:
        tried = reading.model_copy(update={"columns": Columns(**optional, **given)})
        try:
            items = kind.read(file, tried, labelled, notes)
            first = list(islice(items, 1))
            _note_numbered_columns(model, file, reading, notes)
            return _batches(chain(first, items))
        except MissingColumn as error:
            if optional.pop(error.role, None) is None:
                raise


def _note_numbered_columns(model: Path, file: Path, reading: Reading, notes: Notes) -> None:
    """A header can be looked for in another file. A number may mean something else there."""
    found = notes.detected.get("columns", {})
    for role, number in task_columns(model, int).items():
        guessed = getattr(reading.columns, role) is None and found.get(role, number) != number
        if guessed and notes.detected.get("format") != "text":
            notes.warn(
                file,
                f"the {role} is read from column {shown(found[role])}, and the model's task read it from "
                f"column {number}. If these differ, set `columns.{role}`.",
            )


def _batches(items: Iterator[Item]) -> Batches:
    batch: list[Item] = []
    characters = 0
    for item in items:
        batch.append(item)
        characters += len(item.text)
        if len(batch) == _ROWS or characters >= _CHARACTERS:
            yield batch
            batch, characters = [], 0
    if batch:
        yield batch
