"""What a kind of task makes of a labelled file, as plain data for `sarto inspect`."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from sarto.configs.schema.reading import Reading
from sarto.corpus.inspection import FIRST_ROWS
from sarto.corpus.labelled.labels import look_alikes, singletons
from sarto.corpus.readers import Notes
from sarto.jobs.tasks.kind import TaskKind


def rows_in(
    path: Path, kind: TaskKind, reading: Reading, notes: Notes, counts: Counter[str], labels: Counter[str]
) -> Iterator[dict[str, object]]:
    """Every row. They add to `counts` and `labels` as they pass."""
    for item in kind.read(path, reading, None if reading.columns.label is None else True, notes):
        counts.update(rows=1, **kind.sizes(item))
        labels.update(item.labels)
        row = {"text": item.text, "label": None, **kind.fields(item)}
        row |= {} if item.group is None else {"group": item.group}
        yield row if item.id is None else {"id": item.id, **row}
    if not counts["rows"]:
        notes.warn(path, "no rows.")
    for doubt in kind.doubts(labels):
        notes.warn(path, doubt)
    notes.others += look_alikes(labels) + singletons(path, labels)


def summarise(path: Path, kind: TaskKind, reading: Reading) -> dict[str, object]:
    """The file is read through."""
    notes, counts, labels = Notes(), Counter(rows=0), Counter[str]()
    rows = rows_in(path, kind, reading, notes, counts, labels)
    first = [row for number, row in enumerate(rows) if number < FIRST_ROWS]
    found = {"labels": dict(labels.most_common()), "first_rows": first, "warnings": notes.warnings}
    return {**notes.detected, **counts, **found}
