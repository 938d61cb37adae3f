"""Texts with entities by character offset, as Prodigy, doccano, Label Studio and spaCy write them."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from sarto.configs.errors import InputError, suggest
from sarto.configs.schema.reading import Reading
from sarto.corpus.readers.columns import TAGGED_NAMES, MissingColumn, names_for, plain_name
from sarto.corpus.readers.findings import Notes, shown
from sarto.corpus.readers.formats.json_records import json_records
from sarto.corpus.readers.printed_lists import listed_in
from sarto.corpus.readers.rows import label_name, open_table
from sarto.corpus.readers.source import Source, open_source
from sarto.corpus.readers.table import SAMPLE_ROWS, cell_text
from sarto.corpus.readers.tagged import looks_tagged

Fields = dict[str, Any]

_ENTITY_LISTS = ("spans", "ents", "entities")
_LABEL_STUDIO = ("annotations", "completions")
_LABELS = ("label", "labels", "entity", "type", "tag")
_SPAN_IN_A_CELL = re.compile(r"""\s*\[\s*(\]\s*$|[(\[]\s*\d+\s*,\s*\d+\s*,|\{.*["']start)""", re.DOTALL)


class Mark(NamedTuple):
    """Characters `start` to `end`, the last excluded, are an entity."""

    start: int
    end: int
    label: str


class Annotated(NamedTuple):
    text: str
    marks: list[Mark] | None
    id: str | None
    line: int
    group: str | None
    place: str
    """For messages. Where a file is one long line, it has the record's number too."""


def looks_annotated(path: Path | str, reading: Reading, expected: bool = False) -> bool:
    """Unless entities are `expected`, rows that also have a class are taken for classification.

    So are those that may have theirs elsewhere: in a second file, or withheld from a test file.
    """
    if not expected and (reading.role == "test" or reading.own_label_file):
        return False
    source = open_source(path, reading, Notes())
    if source.format not in ("json", "parquet", "arrow", "csv", "xlsx"):
        return False
    try:
        sample = [fields for _, fields in islice(_records(source, reading, Notes()), SAMPLE_ROWS)]
    except InputError:  # It may be CoNLL in a file named .tsv. Its own reader will say what is wrong.
        return False
    if not sample or _has_words(sample[0], reading):
        return False
    if not expected and (reading.columns.label is not None or _has_classes(sample, reading)):
        return reading.columns.label in _entity_columns(sample)
    if _entity_columns(sample):
        return True
    # The first entity may come after the sample, and a file that is only to be predicted has none.
    if not expected or source.format != "json" or _text_column(sample[0], reading) is None:
        return False
    match sample[0].get("tokens"):
        case [dict(), *_]:  # Prodigy's, which have no tags.
            return True
    return not looks_tagged(path, reading, expected=True)


def read_annotated(
    path: Path | str, reading: Reading, labelled: bool | None, notes: Notes
) -> Iterator[Annotated]:
    """Entities are required (True), ignored (False), or read if there are any (None).

    Where they are ignored no row is left out, so that predictions line up with the file.
    """
    source = open_source(path, reading, notes)
    if not (first := next(_records(source, reading, notes), None)):
        return
    columns = _choose(source, first[1], reading, labelled)
    notes.detected["columns"] = dict(columns)
    unit = "line" if source.format in ("json", "csv") else "row"
    previous = 0
    for number, (line, fields) in enumerate(_records(source, reading, Notes()), 1):
        place, previous = f"{unit} {line}" + f" (record {number})" * (line == previous), line
        row = _Row(fields, source.path, place, reading, notes)
        text, marks = fields.get(columns["text"]), None
        if text is None or (text := cell_text(text)) is None:
            raise row.fault(f"no text in {shown(columns['text'])}. Add it, or set `columns.text`.")
        if "label" in columns and (marks := row.marks(text, columns["label"])) is None:
            continue
        identifier, group = (cell_text(fields.get(columns.get(role, ""))) for role in ("id", "group"))
        yield Annotated(text, marks, identifier or None, line, group or None, place)


class _Row(NamedTuple):
    fields: Fields
    path: Path
    place: str
    reading: Reading
    notes: Notes

    def fault(self, problem: str) -> InputError:
        return InputError(f"{self.path} {self.place}: {problem}")

    def marks(self, text: str, column: str) -> list[Mark] | None:
        """None for a row that is left out."""
        spans, verdict = self.fields.get(column) or [], self.fields.get("answer")
        if not isinstance(spans, list):
            raise self.fault(f"{shown(spans)} is not a list of entities. Fix it, or set `columns.label`.")
        if verdict in ("reject", "ignore"):
            self.notes.warn(self.path, f"a text whose answer is '{verdict}' is left out.", self.place)
            return None
        if column in _LABEL_STUDIO and all(isinstance(one, dict) and "result" in one for one in spans):
            is_task = spans or any(name.startswith("data.") for name in self.fields)
            return self._reviewed(text, spans) if is_task else []
        kept = [span for span in spans if not isinstance(span, dict) or span.get("answer") != "reject"]
        if len(kept) < len(spans):
            self.notes.warn(self.path, "a span whose answer is 'reject' is left out.", self.place)
        return self._marks(text, kept)

    def _reviewed(self, text: str, annotations: list[Fields]) -> list[Mark] | None:
        """Label Studio keeps each annotator's work on a text."""
        done = [annotation for annotation in annotations if not annotation.get("was_cancelled")]
        if not done:
            self.notes.warn(self.path, "a text that was skipped or never annotated is left out.", self.place)
            return None
        done = [annotation for annotation in done if annotation.get("ground_truth")] or done
        versions = [self._marks(text, _regions([annotation])) for annotation in done]
        if any(version != versions[-1] for version in versions):
            problem = "its annotations disagree, and the last is used. Mark one as ground truth to choose."
            self.notes.warn(self.path, problem, self.place)
        return versions[-1]

    def _marks(self, text: str, spans: Iterable[Any]) -> list[Mark]:
        return sorted({mark for span in spans for mark in self._parsed(text, span)})

    def _parsed(self, text: str, span: Any) -> list[Mark]:
        if (parts := _parts(span)) is None:
            raise self.fault(f"{shown(span)} is not an entity. Give its `start`, `end` and `label`.")
        start, end, labels = parts
        quoted = span.get("text") if isinstance(span, dict) else None
        if isinstance(quoted, str) and not _same(text[start:end], quoted):
            # JavaScript counts an emoji as two characters.
            first, after = (
                len(text.encode("utf-16-le")[: 2 * n].decode("utf-16-le", "ignore")) for n in parts[:2]
            )
            if not _same(text[first:after], quoted):
                raise self.fault(
                    f"characters {start} to {end} are {shown(text[start:end])}, but the entity says "
                    f"{shown(quoted)}. Export it again, from the text as it was annotated."
                )
            start, end = first, after
        if not 0 <= start < end <= len(text):
            raise self.fault(
                f"an entity from {start} to {end} does not lie in the text, which has {len(text):,} "
                "characters. Count from 0, with the end excluded."
            )
        names = [label_name(label, self.reading, f"{self.path} {self.place}") for label in labels]
        return [Mark(start, end, name) for name in names if name]


def _records(source: Source, reading: Reading, notes: Notes) -> Iterator[tuple[int, Fields]]:
    if source.format == "json":  # A key such as `spans` may first occur anywhere in the file.
        yield from json_records(source, reading, notes)
        return
    table = open_table(source, reading, None, notes)
    names = [str(table.name(index)) for index in range(table.width)]
    for line, values in table.read(range(table.width)):
        yield line, dict(zip(names, map(_unpacked, values), strict=True))


def _unpacked(cell: Any) -> Any:
    """A table holds a list as JSON, or as Python prints it."""
    if not isinstance(cell, str) or not _SPAN_IN_A_CELL.match(cell):
        return cell
    return cell if (items := listed_in(cell)) is None else items


def _choose(source: Source, first: Fields, reading: Reading, labelled: bool | None) -> dict[str, str]:
    """The key of each role that the file has."""
    found = {}
    for role in ("text", "id", "group"):
        if (given := getattr(reading.columns, role)) is not None:
            found[role] = _find(source, list(first), role, given)
    if not (text := found.get("text") or _text_column(first, reading)):
        raise InputError(
            f"{source.path}: the first record has no text among {', '.join(first)}. Add it, or set "
            "`columns.text`."
        )
    found = {"text": text, **({"id": "id"} if "id" in first else {}), **found}
    if labelled is False:
        return found
    names = _entity_columns(fields for _, fields in _records(source, reading, Notes()))
    if (given := reading.columns.label) is not None and (names or labelled):
        names = [_find(source, list(first) if isinstance(given, int) else names, "label", given)]
    if len(names) > 1:
        raise InputError(f"{source.path} has entities in {' and '.join(names)}. Set `columns.label` to one.")
    if labelled and not names:
        raise InputError(
            f"{source.path} has no entities. Give each text `spans` with `start`, `end` and `label`, or "
            "give the lists `tokens` and `tags`."
        )
    return found | ({"label": names[0]} if names else {})


def _find(source: Source, names: list[str], role: str, given: object) -> str:
    for number, name in enumerate(names, 1):
        if given == number or plain_name(given) in (plain_name(name), plain_name(name.removeprefix("data."))):
            return name
    raise MissingColumn(f"{source.path} has no column {shown(given)}. {suggest(str(given), names)}", role)


def _text_column(fields: Fields, reading: Reading) -> str | None:
    """doccano and Label Studio may call it `data`."""
    texts = [name for name, value in fields.items() if isinstance(value, str)]
    known = names_for("text", reading.columns)
    named = [name for name in texts if plain_name(name.removeprefix("data.")) in known]
    found = named or [name for name in texts if name.partition(".")[0] == "data"]
    return "text" if "text" in found else found[0] if len(found) == 1 else None


def _entity_columns(records: Iterable[Fields]) -> list[str]:
    """Those that hold an entity somewhere. Failing those, an empty one of a usual name."""
    full: dict[str, None] = {}
    empty: dict[str, None] = {}
    for fields in records:
        for name, value in fields.items():
            if not isinstance(value, list):
                continue
            spans = (_regions(value) if name in _LABEL_STUDIO else []) or value
            if spans and _parts(spans[0]):
                full[name] = None
            elif not value and name in _ENTITY_LISTS:
                empty[name] = None
    return list(full) or list(empty)[:1]


def _regions(annotations: list[Any]) -> list[Fields]:
    """The spans among Label Studio's results, which may also hold relations and choices."""
    results = (result for one in annotations if isinstance(one, dict) for result in one.get("result") or ())
    return [r["value"] for r in results if isinstance(r, dict) and "labels" in (r.get("value") or ())]


def _parts(span: Any) -> tuple[int, int, list[str]] | None:
    """Its start, end and labels, if it has the form of an entity."""
    if isinstance(span, dict):
        start, end = (
            span.get(f"{key}_offset", span.get(f"{key}_char", span.get(key))) for key in ("start", "end")
        )
        label = next((span[key] for key in _LABELS if span.get(key) is not None), None)
    elif isinstance(span, list | tuple) and len(span) == 3:
        start, end, label = span
    else:
        return None
    labels = [(cell_text(one) or "").strip() for one in (label if isinstance(label, list) else [label])]
    ends = [cell_text(value) or "" for value in (start, end)]
    if not (labels and all(labels) and all(re.fullmatch("-?[0-9]{1,10}", number) for number in ends)):
        return None
    return int(ends[0]), int(ends[1]), labels


def _same(found: str, quoted: str) -> bool:
    """Label Studio writes a line break in an entity as a backslash and an n."""
    return found.replace("\\n", " ").split() == quoted.replace("\\n", " ").split()


def _has_words(fields: Fields, reading: Reading) -> bool:
    """Whether the text is a list of words, which come with tags and not with offsets."""
    wanted = set(map(plain_name, reading.columns.given("text"))) or {*TAGGED_NAMES["text"], "text"}
    return any(
        isinstance(value, list) and all(isinstance(word, str) for word in value)
        for number, (name, value) in enumerate(fields.items(), 1)
        if wanted & {plain_name(name), str(number)}
    )


def _has_classes(sample: list[Fields], reading: Reading) -> bool:
    """doccano writes a list even for one."""
    known = names_for("label", reading.columns) | {"intent", "cats"}
    cells = (value for fields in sample for name, value in fields.items() if plain_name(name) in known)
    return any(cell_text(cell[0] if isinstance(cell, list) and cell else cell) for cell in cells)
