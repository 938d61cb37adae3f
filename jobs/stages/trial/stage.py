"""The `trial` stage. All the trials of a job share one Ray cluster, and each is published as it ends."""

from collections.abc import Sequence
from functools import partial

from sarto.jobs.ray_cluster.cluster import run_trials
from sarto.jobs.runtime.context import Context, Finish
from sarto.jobs.runtime.monitor import Monitor
from sarto.jobs.sweep.trial import OnEpoch, Trial
from sarto.jobs.sweep.winner import TrialSettings, resolve


def run_all(contexts: Sequence[Context], finish: Finish) -> None:
    """Call in one task a node. The first calls `finish` as each trial ends, with its error if it failed."""
    if contexts:
        allocation = contexts[0].allocation
        run_trials(
            allocation, contexts[0].monitor, _InOrder(contexts, finish) if allocation.rank == 0 else None
        )


class _InOrder:
    def __init__(self, contexts: Sequence[Context], finish: Finish) -> None:
        self._contexts = {str(position): context for position, context in enumerate(contexts)}
        self._waiting = iter(self._contexts.items())
        self._finish = finish

    def next(self) -> Trial | None:
        for name, context in self._waiting:
            return Trial(name, partial(_train, context), context.record / "trial.log", context.monitor)
        return None

    def epoch(self, name: str, epoch: int, figures: dict[str, float]) -> bool:
        return True

    def ended(self, name: str, error: BaseException | None) -> None:
        self._finish(self._contexts[name], error)


def _train(context: Context[TrialSettings], monitor: Monitor, _on_epoch: OnEpoch) -> None:
    from sarto.jobs.stages.trial.training import train

    training, encoder = resolve(context)
    assert encoder
    train(
        context.inputs["task"],
        encoder,
        training,
        context.settings.seed,
        out=context.out,
        scratch=context.scratch,
        gpu=context.allocation.gpus_per_trial > 0,
        threads=context.allocation.cpus_per_trial,
        monitor=monitor,
        on_epoch=None,
    )
