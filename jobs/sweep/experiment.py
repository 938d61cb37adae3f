"""Trials for Tune to run. A task calls this, so Ray is imported only in the driver."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from sarto.configs.errors import SartoError
from sarto.configs.schema.search import Search
from sarto.jobs.ray_cluster.cluster import ray_cluster
from sarto.jobs.runtime.context import Context
from sarto.jobs.runtime.monitor import Monitor
from sarto.jobs.sweep.ledger import Entry, Mode
from sarto.slurm.in_job.allocation import Allocation

OnEpoch = Callable[[int, dict[str, float]], bool]
"""Takes an epoch's number and figures, `score` among them, once it is saved. Answers whether to go on."""
HAS_ENDED = "has_ended"
"""A figure for a trial that reports after its work is over. It is then not stopped."""


class TrialLost(SartoError):
    """The machine ended a trial, which says nothing about its settings. It keeps its checkpoints."""


@dataclass(frozen=True)
class TrialSpec:
    """A function to call in a Ray worker. After a stop or a lost worker it is called again, to resume."""

    run: Callable[[Monitor, OnEpoch], None]
    log: Path
    monitor: Monitor = field(default_factory=Monitor)
    epochs: int | None = None
    """Where known. A trial is not stopped at its last."""


@dataclass(frozen=True)
class Update:
    """A trial was drawn, scored or ended. Tune goes on only when the task has dealt with it."""

    entry: Entry
    error: Exception | None = None


@dataclass(frozen=True)
class Experiment:
    """It is pickled, so its functions are a module's or `partial`s of those. Its paths must be absolute."""

    trial: Callable[[Entry], TrialSpec]
    size: int
    entries: Sequence[Entry] = ()
    """The trials so far. Those that are `running` are started first, and then `search` draws the rest."""
    search: Search = field(default_factory=Search)
    mode: Mode = "max"
    seed: int = 0
    encoders: int = 0
    imports: Sequence[str] = ()
    """The slow modules that its trials need, which a node imports once for all its workers."""

    @property
    def left(self) -> int:
        return self.size - sum(entry.state != "running" for entry in self.entries)

    def drive(self, allocation: Allocation, tell: Callable[[Update], None]) -> None:
        from sarto.jobs.sweep.tuner import fit

        fit(self, allocation, tell)


def run_trials(context: Context[object], experiment: Experiment, hear: Callable[[Update], None]) -> None:
    """Call in one task a node. The first hears of its experiment's trials, and all return when they end."""
    leads, left = context.allocation.rank == 0, experiment.left
    driver = experiment.drive if leads else None
    imports = ("sarto.jobs.sweep.worker", *experiment.imports)
    with ray_cluster(context.allocation, context.monitor, driver, imports) as updates:
        while (left or not leads) and (update := next(updates, None)):
            hear(update)
            left -= update.entry.state != "running"
