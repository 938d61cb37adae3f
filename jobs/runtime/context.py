"""What a stage's code is given."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sarto.jobs.runtime.monitor import Monitor
from sarto.slurm.in_job.allocation import Allocation


@dataclass(frozen=True)
class Context:
    """One stage to compute: read `inputs`, write `out`. When the stage's `run` returns, `out` is published.

    A stage may be stopped or killed at any moment and started again with its `scratch` as it was left.
    """

    name: str
    settings: dict[str, Any]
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
