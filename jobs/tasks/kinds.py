"""Every kind of task: the `KIND` of each module that configs/task_kinds.py names."""

from importlib import import_module
from pathlib import Path
from typing import Any, get_args

from sarto.configs.schema.reading import Reading
from sarto.configs.task_kinds import KindName
from sarto.jobs.tasks import classification
from sarto.jobs.tasks.kind import TaskKind

TASK_KINDS: dict[str, TaskKind[Any]] = {
    name: import_module(f"sarto.jobs.tasks.{name}").KIND for name in get_args(KindName)
}


def detect_kind(path: Path, reading: Reading) -> str:
    recognised = (kind for kind in TASK_KINDS.values() if kind.recognises(path, reading))
    return next(recognised, classification.KIND).name
