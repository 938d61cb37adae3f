"""What a pretraining keeps of its way: its kept steps, and with `wsd` its last checkpoint before the decay.

They lie in `record/`, outside the stage's key and digest. So keeping other steps changes no later stage, and
what has been deleted here is only trained again if it is wanted.
"""

import logging
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from sarto.configs.atomic import atomically, link_tree
from sarto.configs.records import find_record, write_record
from sarto.jobs.runtime.curves import CURVES
from sarto.jobs.stages.pretrain.checkpoints import Checkpoints

log = logging.getLogger(__name__)

_SIZES = "sizes.json"


@dataclass(frozen=True)
class Milestones:
    pretraining: Path
    """The stage's output, finished or not."""

    @property
    def stable(self) -> Checkpoints:
        return Checkpoints(self.pretraining / "record/stable")

    def has(self, step: int) -> bool:
        """Whether that step was kept, and still has all its files."""
        folder = self._folder(step)
        record = find_record(folder / _SIZES)
        return record is not None and record["sizes"] == _sizes(folder)

    @contextmanager
    def writing(self, step: int) -> Iterator[Path]:
        """An empty folder, which becomes that kept step."""
        folder = self._folder(step)
        shutil.rmtree(folder, ignore_errors=True)
        with atomically(folder, reuse="partial") as aside:
            aside.mkdir(parents=True)
            yield aside
            write_record(aside / _SIZES, {"sizes": _sizes(aside)})

    def link(self, step: int, target: Path) -> None:
        """Put a kept step's encoder into a folder."""
        link_tree(self._folder(step), target)
        (target / _SIZES).unlink()

    def continue_from(
        self, shorter: "Milestones", checkpoints: Checkpoints, keep_steps: Iterable[int]
    ) -> None:
        """Take over all that a shorter run did before its decay."""
        if not (steps := shorter.stable.steps()):
            log.warning("%s has no checkpoint from before its decay. Starting over.", shorter.pretraining)
            return
        for step in keep_steps:
            if step <= steps[-1] and shorter.has(step):
                with self.writing(step) as folder:
                    shorter.link(step, folder)
        if (curves := shorter.pretraining / "record" / CURVES).exists():
            (self.pretraining / "record").mkdir(exist_ok=True)
            shutil.copyfile(curves, self.pretraining / "record" / CURVES)
        checkpoints.adopt(shorter.stable, steps[-1])

    def _folder(self, step: int) -> Path:
        return self.pretraining / "record/steps" / str(step)


def _sizes(folder: Path) -> dict[str, int]:
    return {file.name: file.stat().st_size for file in folder.iterdir() if file.name != _SIZES}
