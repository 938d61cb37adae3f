"""Labels that are kept in a file of their own."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from sarto.configs.errors import InputError
from sarto.corpus.readers.columns import ROW_NAMES, plain_name
from sarto.corpus.readers.findings import Notes, shown
from sarto.corpus.readers.table import Chosen, FileTable, Record


def with_labels(texts: FileTable, chosen: Chosen, labels: FileTable, notes: Notes) -> FileTable:
    """The table with one more column. Labels are matched by id if both files have ids, or else in order."""
    by_id = "id" in chosen and labels.width == 2
    if labels.width > 1 and not by_id:
        raise InputError(
            f"{labels.path} has {labels.width} columns. Give it one label a line, or an id and a label, with "
            "`columns.id` for the texts' ids."
        )
    rows = list(labels.read(range(labels.width)))
    last = [plain_name(cells[-1]) for _, cells in rows]
    if last and last[0] in ROW_NAMES["label"] and last[0] not in last[1:]:
        rows = rows[1:]
    keys = list(texts.read(chosen["id" if by_id else "text"][:1]))
    found = _by_id(texts, keys, labels, rows, notes) if by_id else _in_order(texts, keys, labels, rows)

    def read(wanted: Sequence[int]) -> Iterator[Record]:
        own = [index for index in wanted if index < texts.width]
        for (line, values), label in zip(texts.read(own), found, strict=True):
            cells = dict(zip(own, values, strict=True))
            yield line, [cells.get(index, label) for index in wanted]

    return replace(
        texts,
        names=texts.names and [*texts.names, "label file"],
        width=texts.width + 1,
        sample=[[*row, label] for row, label in zip(texts.sample, found, strict=False)],
        read=read,
        roles=chosen | {"label": [texts.width]},
    )


def _by_id(
    texts: FileTable, ids: list[Record], labels: FileTable, rows: list[Record], notes: Notes
) -> list[Any]:
    known: dict[str, Any] = {}
    for line, (key, label) in rows:
        if known.setdefault(labels.text(key, line, "id").strip(), label) != label:
            raise InputError(
                f"{labels.place(line)}: the id {shown(key)} has another label above. Remove one."
            )
    keys = [(line, texts.text(key, line, "id").strip()) for line, (key,) in ids]
    for line, key in keys:
        if key not in known:
            raise InputError(f"{texts.place(line)}: {labels.path} lacks the id {shown(key)}. Add it there.")
    if spare := len(known.keys() - {key for _, key in keys}):
        notes.warn(texts.path, f"{spare:,} of the label file's ids are not in this file, and are left out.")
    return [known[key] for _, key in keys]


def _in_order(texts: FileTable, keys: list[Record], labels: FileTable, rows: list[Record]) -> list[Any]:
    if len(keys) != len(rows):
        raise InputError(
            f"{texts.path} has {len(keys):,} texts, but {labels.path} has {len(rows):,} labels. Give each "
            "text one label. Empty lines are not counted. If the texts have a header, set `header`."
        )
    ours, theirs = ([line - records[0][0] for line, _ in records] for records in (keys, rows))
    if texts.width == 1 and ours != theirs and min(ours[-1], theirs[-1]) >= len(rows):
        raise InputError(
            f"{texts.path} and {labels.path} have empty lines in different places, so their lines may not "
            "match. Remove each empty line, and the matching line of the other file."
        )
    return [label for _, (label,) in rows]
