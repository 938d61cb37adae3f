"""What a stage's code is given."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Generic, TypeVar

from sarto.corpus.pool import Pool
from sarto.jobs.runtime.monitor import Monitor
from sarto.slurm.in_job.allocation import Allocation

Settings_co = TypeVar("Settings_co", covariant=True)


@dataclass(frozen=True)
class Context(Generic[Settings_co]):
    """One stage to compute: read `inputs`, write `out`. When the stage's `run` returns, `out` is published.

    A stage may be stopped or killed at any moment and started again with its `scratch` as it was left.
    """

    name: str
    settings: Settings_co
    inputs: dict[str, Path]
    """The published folder of each stage that it reads, by role."""
    scratch: Path
    """Its own folder on the shared disk, for checkpoints. It is deleted when the stage is published."""
    allocation: Allocation = field(default_factory=Allocation)
    monitor: Monitor = field(default_factory=Monitor)

    @property
    def out(self) -> Path:
        """The result. The same inputs should give the same bytes, or redoing it makes later stages stale."""
        return self.scratch / "out"

    @property
    def record(self) -> Path:
        """The part of the result that may differ between two runs, such as timings and curves."""
        return self.out / "record"

    @property
    def pool(self) -> Pool:
        """This task's cores. In an array, it takes only this worker's share of the shards."""
        return Pool(self.monitor, self.allocation.cpus, self.allocation.rank, self.allocation.ranks)

    def numbered(self, role: str) -> list[Path]:
        """The inputs `ROLE.0`, `ROLE.1` and so on, in order."""
        count = sum(name.startswith(f"{role}.") for name in self.inputs)
        return [self.inputs[f"{role}.{number}"] for number in range(count)]


Finish = Callable[[Context, BaseException | None], None]
"""Publishes a stage, or records its error."""
