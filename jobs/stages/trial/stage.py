"""The `trial` stage. All the trials of a job share one Ray cluster, and each is published as it ends."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from sarto.configs.schema.training import Training
from sarto.jobs.runtime.context import Context, Finish
from sarto.jobs.runtime.monitor import Monitor
from sarto.jobs.stages.search.winner import TrialSettings, resolve
from sarto.jobs.sweep.experiment import Experiment, OnEpoch, TrialSpec, run_trials
from sarto.jobs.sweep.ledger import Entry

TrialContext = Context[TrialSettings]


def run_all(contexts: Sequence[TrialContext], finish: Finish) -> None:
    """Call in one task a node. The first calls `finish` as each trial ends, with its error if it failed."""
    entries = [Entry(number, {}) for number, _ in enumerate(contexts, 1)]
    experiment = Experiment(partial(_trial, contexts), len(entries), entries)
    run_trials(contexts[0], experiment, lambda ended: finish(contexts[ended.entry.number - 1], ended.error))


def _trial(contexts: Sequence[TrialContext], entry: Entry) -> TrialSpec:
    context = contexts[entry.number - 1]
    return TrialSpec(partial(_train, context), context.record / "trial.log", context.monitor)


def _train(context: TrialContext, monitor: Monitor, _on_epoch: OnEpoch) -> None:
    training, encoder = resolve(context)
    assert encoder
    fine_tune(replace(context, monitor=monitor), training, encoder, context.out, None)


def fine_tune(
    context: TrialContext, training: Training, encoder: Path, out: Path | None, on_epoch: OnEpoch | None
) -> int:
    """Returns how many epochs there were."""
    from sarto.jobs.stages.trial.training import train

    result = train(
        context.inputs["task"],
        encoder,
        training,
        context.settings.seed,
        out=out,
        scratch=context.scratch,
        gpu=context.allocation.gpus_per_trial > 0,
        threads=context.allocation.cpus_per_trial,
        monitor=context.monitor,
        on_epoch=on_epoch,
    )
    return len(result.history)
