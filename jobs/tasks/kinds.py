"""Every kind of task. configs/task_kinds.py lists their names too."""

from pathlib import Path
from typing import Any

from sarto.configs.schema.reading import Reading
from sarto.jobs.tasks.classification import Classification
from sarto.jobs.tasks.kind import TaskKind
from sarto.jobs.tasks.ner import NamedEntities

TASK_KINDS: dict[str, TaskKind[Any]] = {kind.name: kind for kind in (Classification(), NamedEntities())}


def detect_kind(path: Path, reading: Reading) -> str:
    return next(
        (name for name, kind in TASK_KINDS.items() if kind.recognises(path, reading)), Classification.name
    )
