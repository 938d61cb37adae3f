"""The `search` stage: a sweep over a group's fine-tuning settings."""

import shutil
from dataclasses import replace
from functools import partial

from sarto.configs.errors import SartoError
from sarto.jobs.runtime.context import Context
from sarto.jobs.runtime.monitor import Monitor
from sarto.jobs.stages.imports import FINE_TUNING, LINEAR
from sarto.jobs.stages.search import SearchSettings
from sarto.jobs.stages.search.winner import apply
from sarto.jobs.sweep.experiment import Experiment, OnEpoch, TrialSpec
from sarto.jobs.sweep.ledger import Entry
from sarto.jobs.sweep.stage import NodeFault, run_sweep


def run(context: Context[SearchSettings]) -> None:
    search, seed, encoders = context.settings.search, context.settings.seed, len(context.numbered("encoder"))
    size, imports = search.size(encoders), FINE_TUNING if encoders else LINEAR
    run_sweep(context, Experiment(partial(_trial, context), size, (), search, "max", seed, encoders, imports))


def _trial(context: Context[SearchSettings], entry: Entry) -> TrialSpec:
    training, encoder = apply(entry, context)
    log = context.record / f"{entry.name}.log"
    return TrialSpec(
        partial(_train, context, entry),
        log,
        context.monitor.without_progress(),
        training.epochs if encoder else 1,
    )


def _train(context: Context[SearchSettings], entry: Entry, monitor: Monitor, on_epoch: OnEpoch) -> None:
    """With no `out`, neither kind of model writes weights or reads the test split."""
    training, encoder = apply(entry, context)
    print(f"{entry.name}: {', '.join(f'{key} {value}' for key, value in entry.settings.items())}", flush=True)
    if encoder is None:
        from sarto.jobs.models.linear import train

        figures = train(context.inputs["task"], training, context.settings.seed, out=None, monitor=monitor)
        print(", ".join(f"{name} {v:.4f}" for name, v in figures.items() if name != "score"), flush=True)
        on_epoch(1, figures)
        return

    from sarto.jobs.encoders.device import choose_device
    from sarto.jobs.stages.trial.training import train as fine_tune

    try:
        choose_device(context.allocation.gpus_per_trial > 0)
    except SartoError as error:
        raise NodeFault(str(error)) from None
    (scratch := context.scratch / entry.name).mkdir(exist_ok=True)
    own = replace(context, scratch=scratch, monitor=monitor)
    if fine_tune(own, training, encoder, None, on_epoch).stopped:
        # The ledger already says that it was stopped, and only this process knows when it has let go.
        shutil.rmtree(scratch)
