"""A file's rows as a model takes them, read as the files of the model's task were."""

import codecs
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

from more_itertools import always_iterable

from sarto.configs.errors import InputError
from sarto.configs.schema.reading import Columns, Reading
from sarto.corpus.labelled.labels import Item, TextPair
from sarto.corpus.readers import Notes
from sarto.corpus.readers.columns import PAIRS, MissingColumn, names_for, plain_name
from sarto.corpus.readers.files import extension
from sarto.corpus.readers.findings import shown
from sarto.corpus.readers.source import open_source, read_chunks
from sarto.jobs.models.folder import read_model_info
from sarto.jobs.models.lineage import task_columns, task_notation, task_of

_POSITIONS = ("format", "delimiter", "header", "skip_lines", "columns")
"""Where the text is. A file that names its text column needs none of these."""
_SPELLING = ("quoting", "quote_char", "escape_char", "sheet", "decimal")
_NEED_LABELS = ("conll", "label_first")
"""In these formats, a line of raw text would lose words."""
_ROWS_TO_COMPARE = 100


@dataclass(frozen=True)
class OpenFile:
    reading: Reading
    """With all that the model added to the user's."""
    first: list[Item]
    rest: Iterator[Item]
    notes: Notes
    """They grow as the rows are read."""

    def items(self) -> Iterator[Item]:
        return chain(self.first, self.rest)

    @property
    def columns(self) -> Mapping[str, Any]:
        """The header or number of each role's column."""
        return self.notes.detected.get("columns", {})


def task_layout(model: Path) -> dict[str, Any]:
    """The task's reading settings that hold only for a file like its own, with its files' `extensions`."""
    if not (task := task_of(model)):
        return dict(read_model_info(model).details.get("layout", {}))
    settings = task.manifest["settings"] | {"columns": task_columns(model, int) or None}
    layout = {
        name: settings[name]
        for name in (*_POSITIONS, *_SPELLING, "encoding")
        if settings.get(name) is not None and settings[name] != Reading.model_fields[name].default
    }
    files = (Path(str(settings[split])) for split in ("train", "dev", "test") if settings.get(split))
    return layout and layout | {"extensions": sorted({extension(file.name) for file in files})}


class RowReader:
    """Gold answers are required if `labelled`, and else ignored. What `reading` sets overrules the model."""

    def __init__(self, model: Path, reading: Reading, labelled: bool) -> None:
        self._info, self._labelled = read_model_info(model), labelled
        self._headers, layout = task_columns(model, str), task_layout(model)
        notation = {name: value for name, value in task_notation(model).items() if not getattr(reading, name)}
        self._reading = reading.model_copy(update=notation)
        given = {name for name in reading.model_fields_set if getattr(reading, name) is not None}
        self._layout = {name: value for name, value in layout.items() if name not in given - {"columns"}}
        self._numbers = self._not_given(layout.get("columns", {}))
        if not self._numbers:
            self._layout.pop("columns", None)
        if not labelled and layout.get("format") in _NEED_LABELS:
            self._layout.pop("format", None)

    def open(self, file: Path) -> OpenFile:
        """The first rows are read at once, so that a wrong file fails before a model is loaded."""
        reading, warning = self._with_encoding(file)
        try:
            detected = self._start(file, reading)
        except InputError:
            if not (opened := self._like_the_task(file, reading, None)):
                raise
        else:
            opened = self._like_the_task(file, reading, detected) or detected
        if warning:
            opened.notes.warn(file, warning)
        self._note_numbered_columns(file, opened)
        return self._as_learnt(file, opened)

    def _not_given(self, columns: Mapping[str, Any]) -> dict[str, Any]:
        given = self._reading.columns
        taken = {column for role in Columns.model_fields for column in given.given(role)}
        return {
            role: own
            for role, own in columns.items()
            if not given.given(role) and taken.isdisjoint(always_iterable(own))
        }

    def _start(self, file: Path, reading: Reading, numbers: Mapping[str, Any] | None = None) -> OpenFile:
        """The task's columns are used where the file has them. With `numbers`, its text must be there."""
        given = reading.columns.model_dump(exclude_none=True)
        optional = self._not_given(self._headers) | dict(numbers or {})
        while True:
            tried = reading.model_copy(update={"columns": Columns(**optional, **given)})
            notes = Notes(for_prediction=not self._labelled)
            try:
                items = self._info.kind.read(file, tried, self._labelled, notes)
                return OpenFile(
                    tried, list(islice(items, _ROWS_TO_COMPARE if self._layout else 1)), items, notes
                )
            except MissingColumn as error:
                if (error.role == "text" and numbers is not None) or optional.pop(error.role, None) is None:
                    raise

    def _with_encoding(self, file: Path) -> tuple[Reading, str | None]:
        """The task's encoding is for a file that is not Unicode. It would garble one that is."""
        if not (encoding := self._layout.get("encoding")):
            return self._reading, None
        warning = None
        with suppress(InputError):
            source = open_source(file, Reading(), Notes())
            if not source.encoding:
                return self._reading, None
            next(read_chunks(source), None)
            if source.encoding.startswith("utf"):
                return self._reading, None
            if source.encoding != codecs.lookup(encoding).name:
                warning = (
                    f"it is read as {encoding}, as the model's task was. If it is {source.encoding}, set "
                    "`encoding`."
                )
        return self._reading.model_copy(update={"encoding": encoding}), warning

    def _like_the_task(self, file: Path, reading: Reading, detected: OpenFile | None) -> OpenFile | None:
        """The file as the task's layout reads it, if that fits. A pipe has no extension to go by."""
        if extension(file.name) not in ("", *self._layout.get("extensions", ())):
            return None
        placed = reading.format == "text" or (detected and _names_its_text(detected))
        settings = {
            n: self._layout[n] for n in _SPELLING + (() if placed else _POSITIONS) if n in self._layout
        }
        if not settings:
            return None
        numbers = self._numbers if settings.pop("columns", None) else {}
        try:
            opened = self._start(file, reading.model_copy(update=settings), None if placed else numbers)
        except InputError:
            return None
        one_column = len(opened.columns) == 1 and not opened.notes.detected.get("left_out")
        mostly_empty = 2 * sum(not item.text.strip() for item in opened.first) > len(opened.first)
        if mostly_empty or ("delimiter" in settings and one_column):
            return None
        if detected and _contents(detected) != _contents(opened):
            names = ", ".join(f"`{name}`" for name in (*settings, *(f"columns.{role}" for role in numbers)))
            opened.notes.warn(
                file,
                f"it is read as the model's task was ({names}), and could be read in another way too. If "
                "its layout differs from the task's, set these.",
            )
        return opened

    def _note_numbered_columns(self, file: Path, opened: OpenFile) -> None:
        """A header that Sarto knows wins over the task's number, which may mean something else here."""
        for role, number in self._numbers.items():
            guessed = not opened.reading.columns.given(role) and opened.columns.get(role, number) != number
            if guessed and opened.notes.detected.get("format") != "text":
                opened.notes.warn(
                    file,
                    f"the {role} is read from column {shown(opened.columns[role])}, and the model's task "
                    f"read it from column {number}. If these differ, set `columns.{role}`.",
                )

    def _as_learnt(self, file: Path, opened: OpenFile) -> OpenFile:
        """The rows with as many texts each as the model learnt from."""
        if not opened.first or isinstance(opened.first[0].input, TextPair) == self._info.paired:
            return opened
        if self._info.paired:
            raise InputError(
                f"{file}: the model takes pairs of texts, and only one was found in a row. Set "
                "`columns.text` and `columns.text_pair`."
            )
        opened.notes.warn(file, "the model learnt from single texts, so the second of each pair is left out.")
        return replace(opened, first=[], rest=(item._replace(input=item.text) for item in opened.items()))


def _names_its_text(opened: OpenFile) -> bool:
    known = {*names_for("text", opened.reading.columns), *PAIRS, "tokens"}
    return any(plain_name(name) in known for name in always_iterable(opened.columns.get("text")))


def _contents(opened: OpenFile) -> list[tuple[Any, Any]]:
    return [(item.input, item.gold) for item in opened.first]
