"""A task's folder: its checked rows, as one Arrow file for each split."""

from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, TypedDict

import pyarrow as pa

from sarto.configs.records import read_record, write_record
from sarto.corpus.labelled.labels import InputForm

TASK_FILE = "task.json"


class SplitCounts(TypedDict):
    rows: int
    seen: int
    labelled: bool
    labels: dict[str, int]


@dataclass(frozen=True)
class TaskData:
    """The folder, and what its `task.json` holds."""

    folder: Path
    kind: str
    labels: list[str]
    """The classes or entity types of train, sorted. Dev and test may hold others, which no model predicts."""
    splits: dict[str, SplitCounts]
    """train, dev and, if there is one, test."""
    dev_from_train: bool
    warnings: list[str]
    paired: bool = False
    """Whether each row has a second text, in the column `text_pair`."""
    form: InputForm = field(default_factory=InputForm)

    @property
    def predicted(self) -> list[str]:
        return [split for split in self.splits if split != "train"]

    def table(self, split: str) -> pa.Table:
        """A split's rows, memory-mapped, in the order of the user's file.

        `seen` marks a dev or test row whose text, stripped, is also in train.
        """
        return pa.ipc.open_file(pa.memory_map(str(self.folder / f"{split}.arrow"))).read_all()

    def column(self, split: str, name: str) -> list[Any]:
        """All None where the folder lacks it: `group` is optional, and older folders have no `line`."""
        table = self.table(split)
        return table[name].to_pylist() if name in table.column_names else [None] * len(table)

    def texts(self, split: str) -> list[tuple[str, ...]]:
        """Each row's text, or both of a pair."""
        names = ["text", "text_pair"] if self.paired else ["text"]
        return list(zip(*(self.column(split, name) for name in names), strict=True))

    def keys(self, split: str) -> list[tuple[str, ...]]:
        """Rows with the same key are copies."""
        return [tuple(text.strip() for text in texts) for texts in self.texts(split)]


def open_task(folder: Path) -> TaskData:
    record = read_record(folder / TASK_FILE)
    return TaskData(folder, **{f.name: record[f.name] for f in fields(TaskData) if f.name in record})


def write_task(task: TaskData, tables: dict[str, pa.Table]) -> None:
    task.folder.mkdir(parents=True, exist_ok=True)
    for split, table in tables.items():
        with pa.ipc.new_file(str(task.folder / f"{split}.arrow"), table.schema) as writer:
            writer.write_table(table)
    write_record(task.folder / TASK_FILE, {name: v for name, v in vars(task).items() if name != "folder"})
