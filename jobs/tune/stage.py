"""The `trial` stage. All the trials of a job share one Ray cluster, and each is published as it ends."""

from collections.abc import Callable, Sequence
from functools import partial

from sarto.jobs.monitor import Monitor
from sarto.jobs.tune.cluster import run_trials
from sarto.jobs.tune.trial import OnEpoch, Trial
from sarto.jobs.tune.winner import resolve
from sarto.jobs.work import Work

Finish = Callable[[Work, BaseException | None], None]


def run_all(works: Sequence[Work], finish: Finish) -> None:
    """Call in one task a node. The first calls `finish` as each trial ends, with its error if it failed."""
    if works:
        allocation = works[0].allocation
        run_trials(allocation, works[0].monitor, _InOrder(works, finish) if allocation.rank == 0 else None)


class _InOrder:
    def __init__(self, works: Sequence[Work], finish: Finish) -> None:
        self._works = {str(position): work for position, work in enumerate(works)}
        self._waiting = iter(self._works.items())
        self._finish = finish

    def next(self) -> Trial | None:
        for name, work in self._waiting:
            return Trial(name, partial(_train, work), work.record / "trial.log", work.monitor)
        return None

    def epoch(self, name: str, epoch: int, figures: dict[str, float]) -> bool:
        return True

    def ended(self, name: str, error: BaseException | None) -> None:
        self._finish(self._works[name], error)


def _train(work: Work, monitor: Monitor, _on_epoch: OnEpoch) -> None:
    from sarto.jobs.finetune.trial import train

    training, encoder = resolve(work)
    assert encoder
    train(
        work.inputs["task"],
        encoder,
        training,
        work.settings["seed"],
        out=work.out,
        scratch=work.scratch,
        gpu=work.allocation.gpus_per_trial > 0,
        threads=work.allocation.cpus_per_trial,
        monitor=monitor,
        on_epoch=None,
    )
