"""A file's rows in batches of bounded size."""

from collections.abc import Callable, Iterator
from itertools import chain, islice
from pathlib import Path

from sarto.configs.schema.reading import Columns, Reading
from sarto.corpus.readers import Notes, Row, Tagged
from sarto.corpus.readers.columns import MissingColumn

Item = Row | Tagged
Reader = Callable[[Path, Reading, bool | None, Notes], Iterator[Item]]

_ROWS = 2048
_CHARACTERS = 1_000_000


def open_batches(
    choose_reader: Callable[[Reading], Reader],
    file: Path,
    reading: Reading,
    remembered: dict[str, str],
    labelled: bool,
    notes: Notes,
) -> Iterator[list[Item]]:
    """The first row is read at once, so that a wrong file fails before a model is loaded.

    `remembered` names columns to use where `reading` names none and the file has them.
    """
    given = reading.columns.model_dump(exclude_none=True)
    optional = {
        role: name for role, name in remembered.items() if role not in given and name not in given.values()
    }
    while True:
        tried = reading.model_copy(update={"columns": Columns(**optional, **given)})
        try:
            items = choose_reader(tried)(file, tried, labelled, notes)
            return _batches(chain(list(islice(items, 1)), items))
        except MissingColumn as error:
            if optional.pop(error.role, None) is None:
                raise


def _batches(items: Iterator[Item]) -> Iterator[list[Item]]:
    batch: list[Item] = []
    characters = 0
    for item in items:
        batch.append(item)
        characters += len(item.text) if isinstance(item, Row) else sum(map(len, item.tokens))
        if len(batch) == _ROWS or characters >= _CHARACTERS:
            yield batch
            batch, characters = [], 0
    if batch:
        yield batch
