"""A program as a trial: started again in its place, and in a sweep, scored while it runs."""

import math
import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from sarto.jobs.ray_cluster.environment import Home
from sarto.jobs.runtime.context import Context
from sarto.jobs.runtime.failure import LostProcess, ProgramFailed, RestartAsked, blames_the_disk
from sarto.jobs.runtime.monitor import Monitor
from sarto.jobs.stages.script.running.execution import ProgramRun
from sarto.jobs.stages.script.running.invocation import alone, link_seeds
from sarto.jobs.stages.script.running.program import Program
from sarto.jobs.stages.script.running.traces import Traces
from sarto.jobs.stages.script.settings import ScriptSettings
from sarto.jobs.store.fingerprint import check_unchanged
from sarto.jobs.sweep.experiment import HAS_ENDED, Experiment, OnEpoch, TrialLost, TrialSpec
from sarto.jobs.sweep.ledger import Entry
from sarto.jobs.sweep.stage import NodeFault, run_sweep

_MOST_DEATHS = 3
_MOST_IDLE_STARTS = 5
_SECONDS_AFTER_AN_EARLY_STOP = 2
_OWN_IN_A_WORKER = ("CUDA_VISIBLE_DEVICES", "OMP_NUM_THREADS")


def run_as_trial(
    execution: ProgramRun, attend: Callable[[Program], None] = lambda _: None, in_worker: bool = True
) -> None:
    """Until the program finishes or fails. A restart that it asks for does not wait in the queue."""
    home, variables = Home(Path.home()) if in_worker else None, dict(os.environ)
    if home:
        variables = home.task_variables() | {n: variables[n] for n in _OWN_IN_A_WORKER if n in variables}
    marks: set[Path] = set()

    def watch(program: Program, _alive: bool) -> None:
        # The node then waits for the program to save, also while Tune holds this worker in a report.
        if home and (mark := home.busy_mark(program.pid)) not in marks:
            marks.add(mark)
            mark.touch()
        attend(program)

    deaths = idle = 0
    try:
        while True:
            execution.prepare()
            try:
                return execution.run(alone(variables), watch, home.stop if home else None)
            except RestartAsked as error:
                assert execution.traces
                if (idle := 0 if execution.traces.saves else idle + 1) >= _MOST_IDLE_STARTS:
                    raise ProgramFailed(f"{error}, {idle} times in a row, and saved nothing") from None
            except LostProcess as error:
                if (deaths := deaths + 1) >= _MOST_DEATHS:
                    raise TrialLost(f"{error}, {deaths} times. Ask for more `memory`.") from None
    finally:
        for mark in marks:
            mark.unlink(missing_ok=True)


def sweep(context: Context[ScriptSettings]) -> None:
    """Call in one task a node."""
    script, seed = context.settings.script, context.settings.seed
    assert script.search
    if context.allocation.rank == 0:
        check_unchanged(context.settings.files)
        link_seeds(context)
    search, trial = script.search.fitted(script.params), partial(_trial, context)
    run_sweep(context, Experiment(trial, search.size(0), (), search, search.direction, seed))


def _trial(context: Context[ScriptSettings], entry: Entry) -> TrialSpec:
    log = context.record / f"{entry.name}.log"
    return TrialSpec(partial(_try, context, entry), log, context.monitor.without_progress())


def _try(context: Context[ScriptSettings], entry: Entry, monitor: Monitor, on_epoch: OnEpoch) -> None:
    script = context.settings.script
    assert script.search
    params = script.params | entry.settings
    execution = ProgramRun(replace(context, monitor=monitor), params, context.scratch / entry.name)
    scores = _Scores(script.search.metric, len(entry.curve), on_epoch)

    def attend(program: Program) -> None:
        assert execution.traces
        if not monitor.stopping and not scores.report(execution.traces, ended=False):
            program.stop()
            program.wait(_SECONDS_AFTER_AN_EARLY_STOP)
            raise _StoppedEarly

    try:
        with suppress(_StoppedEarly):
            run_as_trial(execution, attend)
            assert execution.traces
            scores.report(execution.traces, ended=True)
    except ProgramFailed as error:
        raise NodeFault(str(error)) if blames_the_disk(str(error)) else error from None
    if scores.stopped:  # The ledger already says so, and only this process knows when the program has let go.
        shutil.rmtree(execution.root, ignore_errors=True)


class _StoppedEarly(Exception):
    pass


class _Scores:
    """Gives Tune each report of the sweep's metric once."""

    def __init__(self, metric: str, known: int, on_epoch: OnEpoch) -> None:
        self._metric, self._known, self._on_epoch = metric, known, on_epoch
        self._seen: object = None
        self.stopped = False

    def report(self, traces: Traces, ended: bool) -> bool:
        """Returns whether the trial may go on."""
        if not ended and (traces.points is self._seen or traces.reported.is_summary):
            return True
        self._seen, metric = traces.points, self._metric
        scores = [point.figures[metric] for point in traces.points if metric in point.figures]
        names = sorted({name for point in traces.points for name in point.figures})
        found = f"The metrics found are: {', '.join(names)}." if names else "No metrics were found."
        if ended and traces.reported.fault:
            raise ProgramFailed(f"{traces.reported.fault}. {found}")
        if ended and not scores:
            raise ProgramFailed(f"the program did not report `{metric}`. {found}")
        for score in scores[self._known :]:
            if not math.isfinite(score):
                raise ProgramFailed(f"`{metric}` is {'NaN' if math.isnan(score) else score}. {found}")
            self._known += 1
            if not self._on_epoch(self._known, {"score": score} | ({HAS_ENDED: 1} if ended else {})):
                self.stopped = True
                return False
        return True
