"""The `script` stage, as one process, on every rank, or as one of a job's trials."""

import os
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from sarto.configs.schema.script import Value
from sarto.jobs.runtime.context import Context, Finish
from sarto.jobs.runtime.monitor import Monitor
from sarto.jobs.stages.script.ranks import Ranks
from sarto.jobs.stages.script.record import write_packages
from sarto.jobs.stages.script.running.execution import ProgramRun
from sarto.jobs.stages.script.running.invocation import alone, link_seeds
from sarto.jobs.stages.script.settings import ScriptSettings
from sarto.jobs.stages.script.trials import run_as_trial
from sarto.jobs.store.fingerprint import check_unchanged
from sarto.jobs.sweep.experiment import Experiment, OnEpoch, TrialSpec, run_trials
from sarto.jobs.sweep.ledger import SEARCH_FILE, Entry, best, read_ledger

ScriptContext = Context[ScriptSettings]

_SECONDS_FOR_A_LATE_SIGNAL = 0.3


def run(context: ScriptContext) -> None:
    """Call in every task."""
    execution = ProgramRun(context, _params(context), context.scratch)
    leads, on_every_rank = context.allocation.rank == 0, context.settings.script.resources == "pretrain"
    if leads:
        _prepare([context])
        execution.prepare()
    if on_every_rank:
        Ranks(context.allocation, context.monitor).run(execution)
    elif leads:
        execution.run(alone(os.environ), lambda *_: None)
    if leads:
        _finish(execution)


def run_all(contexts: Sequence[ScriptContext], finish: Finish) -> None:
    """Call in one task a node. The first calls `finish` as each trial ends, with its error if it failed."""
    first = contexts[0]
    if first.allocation.rank == 0:
        _prepare(contexts)
    if len(contexts) == first.allocation.ranks == 1 and first.allocation.gpus_per_node <= 1:
        # A trial that has the job to itself need not wait for Ray to start.
        execution = ProgramRun(first, _params(first), first.scratch, first.record / "trial.log")
        run_as_trial(execution, in_worker=False)
        _finish(execution)
        return finish(first, None)
    entries = [Entry(number, {}) for number, _ in enumerate(contexts, 1)]
    experiment = Experiment(partial(_trial, contexts), len(entries), entries)
    run_trials(first, experiment, lambda ended: finish(contexts[ended.entry.number - 1], ended.error))


def _prepare(contexts: Sequence[ScriptContext]) -> None:
    check_unchanged({path: mark for context in contexts for path, mark in context.settings.files.items()})
    for context in contexts:
        link_seeds(context)
        write_packages(context.record, context.settings.script)


def _finish(execution: ProgramRun) -> None:
    """A program that saved and exited at Slurm's signal must not pass for finished."""
    time.sleep(_SECONDS_FOR_A_LATE_SIGNAL)
    execution.context.monitor.check()
    execution.finish()


def _params(context: ScriptContext) -> dict[str, Value]:
    """The script's own, with the winner's where it was swept."""
    script = context.settings.script
    if not script.search:
        return script.params
    winner = best(read_ledger(context.inputs["search"] / SEARCH_FILE), script.search.direction)
    assert winner, "a sweep with no winner is never published"
    return script.params | winner.settings


def _trial(contexts: Sequence[ScriptContext], entry: Entry) -> TrialSpec:
    context = contexts[entry.number - 1]
    return TrialSpec(partial(_work, context), context.record / "trial.log", context.monitor)


def _work(context: ScriptContext, monitor: Monitor, _on_epoch: OnEpoch) -> None:
    execution = ProgramRun(replace(context, monitor=monitor), _params(context), context.scratch)
    run_as_trial(execution)
    execution.finish()
