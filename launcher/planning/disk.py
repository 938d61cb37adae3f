"""The room that stages will take, roughly."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from sarto.configs.errors import InputError
from sarto.configs.schema.values import format_bytes
from sarto.jobs.stages.kinds import KINDS
from sarto.jobs.store.stage import Stage


def estimate_disk(stages: Sequence[Stage]) -> int:
    """All that they keep, and the most that one needs meanwhile."""
    sizes = [[share * stage.labels.get("bytes", 0) for share in KINDS[stage.kind].disk] for stage in stages]
    return round(sum(kept for kept, _ in sizes) + max((meanwhile for _, meanwhile in sizes), default=0))


def free_disk(folder: Path) -> int:
    return shutil.disk_usage(next(path for path in (folder, *folder.parents) if path.exists())).free


def check_disk(stages: Sequence[Stage], folder: Path) -> None:
    if (needed := estimate_disk(stages)) > (free := free_disk(folder)):
        raise InputError(
            f"This work needs about {format_bytes(needed)}, but {folder} has {format_bytes(free)} free. "
            "Make room (`sarto gc` lists what no run uses), choose another --workspace, or add "
            "site.check_disk=false."
        )
