"""A task's folder: its checked rows, as one Arrow file for each split."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import pyarrow as pa

from sarto.configs.records import read_record, write_record

Kind = Literal["classification", "ner"]

_WORDS = pa.list_(pa.string())
SCHEMAS = {
    "classification": pa.schema(
        {"id": pa.string(), "text": pa.string(), "label": pa.string(), "seen": pa.bool_()}
    ),
    "ner": pa.schema(
        {"id": pa.string(), "text": pa.string(), "tokens": _WORDS, "tags": _WORDS, "seen": pa.bool_()}
    ),
}
"""`seen` marks a dev or test row whose text, stripped, is also in train."""


@dataclass(frozen=True)
class TaskData:
    folder: Path
    kind: Kind
    labels: tuple[str, ...]
    """The classes or entity types of train, sorted. Dev and test may hold others, which no model predicts."""
    splits: tuple[str, ...]
    """train, dev and, if there is one, test."""
    counts: dict[str, dict[str, Any]]
    """For each split: `rows`, `seen`, `labelled`, and `labels` with the count of each."""
    warnings: tuple[str, ...]

    def table(self, split: str) -> pa.Table:
        """A split's rows, memory-mapped, in the order of the user's file."""
        return pa.ipc.open_file(pa.memory_map(str(self.folder / f"{split}.arrow"))).read_all()

    def labelled(self, split: str) -> bool:
        return bool(self.counts[split]["labelled"])


def open_task(folder: Path) -> TaskData:
    record = read_record(folder / "task.json")
    counts = record["splits"]
    return TaskData(
        folder, record["kind"], tuple(record["labels"]), tuple(counts), counts, tuple(record["warnings"])
    )


def write_task(folder: Path, summary: dict[str, Any], tables: dict[str, pa.Table]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for split, table in tables.items():
        with pa.ipc.new_file(str(folder / f"{split}.arrow"), table.schema) as writer:
            writer.write_table(table)
    write_record(folder / "task.json", summary)
