"""The input's columns that go into the predictions, from a second pass over the file."""

from collections.abc import Collection, Iterator, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any

from more_itertools import always_iterable

from sarto.configs.errors import InputError, suggest
from sarto.corpus.labelled.labels import Item
from sarto.corpus.readers import Notes
from sarto.corpus.readers.findings import shown
from sarto.corpus.readers.formats.json_records import open_json
from sarto.corpus.readers.rows import open_table
from sarto.corpus.readers.source import open_source
from sarto.jobs.models.input_rows import OpenFile

Cells = dict[str, Any]


class KeptColumns:
    """`wanted` are headers or numbers, or None for all. The output has the roles in `shown_roles` anyway.

    A JSON field can first appear in the last record. So finding all takes one more pass, unless `quickly`.
    """

    def __init__(
        self,
        file: Path,
        opened: OpenFile,
        wanted: Sequence[str] | None,
        shown_roles: Collection[str],
        quickly: bool = False,
    ) -> None:
        self.notes, self._opened = Notes(for_prediction=True), opened
        source = open_source(file, opened.reading, Notes())
        if source.format == "conll":
            raise _not_row_by_row(file)
        if source.format != "json" or (quickly and wanted is None):
            self._table = table = open_table(source, opened.reading, False, self.notes)
        else:
            sought = wanted and [name for name in wanted if not name.isdecimal()]
            self._table = table = open_json(source, opened.reading, self.notes, sought)
        names: list[str] = []
        for index in range(table.width if table.names or table.sample else 0):
            name = str(table.name(index))
            names.append(f"{name}.{index + 1}" if name in names else name)
        roles = dict(opened.columns)
        if not table.names and len(names) == 1:  # Plain lines.
            names, roles = ["text"], {"text": "text"}
        chosen = range(len(names)) if wanted is None or not names else [_find(file, n, names) for n in wanted]
        repeated = {role for role in shown_roles if roles.get(role) == role}
        self.indices = {names[index]: index for index in chosen if names[index] not in repeated}
        text = str(next(always_iterable(roles.get("text")), ""))
        self._text = names.index(text) if text in names else 0

    def beside(self, items: Iterator[Item]) -> Iterator[tuple[Item, Cells]]:
        read = list(dict.fromkeys([self._text, *self.indices.values()]))  # A reader takes the text first.
        places = {name: read.index(index) for name, index in self.indices.items()}
        for item, record in zip_longest(items, self._table.read(read)):
            if item is None or record is None or item.line != record[0]:
                raise _not_row_by_row(self._table.path)
            yield item, {name: record[1][place] for name, place in places.items()}


def _find(file: Path, name: str, names: list[str]) -> int:
    if name in names:
        return names.index(name)
    if name.isdecimal() and 0 < int(name) <= len(names):
        return int(name) - 1
    raise InputError(f"{file} has no column {shown(name)} to keep. {suggest(name, names)}")


def _not_row_by_row(file: Path) -> InputError:
    return InputError(
        f"{file} does not have one row for each answer, so its columns cannot be kept. Remove `--keep` and "
        "`--keep-all`, or give a table with one text or sentence in each row."
    )
