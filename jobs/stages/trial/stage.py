"""The `trial` stage. All the trials of a job share one Ray cluster, and each is published as it ends."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from sarto.jobs.runtime.context import Context, Finish
from sarto.jobs.runtime.monitor import Monitor
from sarto.jobs.stages.imports import FINE_TUNING
from sarto.jobs.stages.search.winner import TrialSettings, resolve
from sarto.jobs.sweep.experiment import Experiment, OnEpoch, TrialSpec, run_trials
from sarto.jobs.sweep.ledger import Entry

TrialContext = Context[TrialSettings]


def run_all(contexts: Sequence[TrialContext], finish: Finish) -> None:
    """Call in one task a node. The first calls `finish` as each trial ends, with its error if it failed."""
    entries = [Entry(number, {}) for number, _ in enumerate(contexts, 1)]
    experiment = Experiment(partial(_trial, contexts), len(entries), entries, imports=FINE_TUNING)
    run_trials(contexts[0], experiment, lambda ended: finish(contexts[ended.entry.number - 1], ended.error))


def _trial(contexts: Sequence[TrialContext], entry: Entry) -> TrialSpec:
    context = contexts[entry.number - 1]
    return TrialSpec(partial(_train, context), context.record / "trial.log", context.monitor)


def _train(context: TrialContext, monitor: Monitor, _on_epoch: OnEpoch) -> None:
    from sarto.jobs.stages.trial.training import train

    training, encoder = resolve(context)
    assert encoder
    train(replace(context, monitor=monitor), training, encoder, context.out)
