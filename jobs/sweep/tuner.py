"""An experiment as Tune's `Tuner` runs it.

`Tuner.restore` loses ASHA's rungs and cannot extend a search. So each start of a job has a new `Tuner`,
and the trials so far are replayed into its scheduler and searcher.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from ray import tune
from ray.tune.experiment import Trial
from ray.tune.schedulers import ASHAScheduler, FIFOScheduler, MedianStoppingRule
from ray.tune.search import Searcher

from sarto.configs.errors import SartoError
from sarto.configs.schema.search import Search
from sarto.jobs.ray_cluster.cluster import slots_per_node
from sarto.jobs.sweep.experiment import HAS_ENDED, Experiment, TrialLost, Update
from sarto.jobs.sweep.ledger import Entry, Mode, TrialState
from sarto.jobs.sweep.sampling import draw
from sarto.jobs.sweep.worker import trainable
from sarto.slurm.in_job.allocation import Allocation

_MOST_DEATHS = 3


def fit(experiment: Experiment, allocation: Allocation, tell: Callable[[Update], None]) -> None:
    share, recorder = allocation.gpus_per_trial, Recorder(experiment, tell)
    resources = {"CPU": allocation.cpus_per_trial, "GPU": share if share < 1 else math.ceil(share)}
    tuning = tune.TuneConfig(
        search_alg=Resumer(recorder),
        scheduler=recorder,
        num_samples=-1,  # The task ends Ray once all trials have ended.
        # A trial is drawn only when a slot is free, knowing all that can be known.
        max_concurrent_trials=slots_per_node(allocation) * allocation.ranks,
        reuse_actors=True,
        trial_dirname_creator=lambda trial: trial.trial_id,
    )
    run = tune.RunConfig("trials", str(Path.home() / "tune"), verbose=0)
    tune.Tuner(tune.with_resources(trainable, resources), tune_config=tuning, run_config=run).fit()


def _stopping_rule(search: Search, mode: Mode) -> Any:
    common: Any = {"time_attr": "epoch", "metric": "score", "mode": mode, "grace_period": search.grace_epochs}
    if search.early_stopping == "asha":  # Trials end by themselves, so `max_t` is out of reach.
        return ASHAScheduler(**common, reduction_factor=search.reduction, max_t=10**9)
    if search.early_stopping == "median":  # With an endless time slice, it pauses no trial.
        return MedianStoppingRule(**common, min_time_slice=math.inf)  # type: ignore[arg-type]
    return FIFOScheduler()


class Recorder(FIFOScheduler):
    """Stores each result before Tune acts on it, and shows the stopping rule every epoch exactly once."""

    def __init__(self, experiment: Experiment, tell: Callable[[Update], None]) -> None:
        super().__init__()
        self.experiment, self._tell = experiment, tell
        self.entries = {entry.number: entry for entry in experiment.entries}
        self.waiting = [entry.number for entry in experiment.entries if entry.state == "running"]
        """The trials to start before any new one is drawn."""
        self._deaths: Counter[int] = Counter()
        self._rule = _stopping_rule(experiment.search, experiment.mode)
        # Tune's own trials last for one start of the job, so the rule knows each by a stub.
        self._stubs: dict[int, Trial] = defaultdict(partial(Trial, "", stub=True))
        for entry in experiment.entries:
            for point in entry.curve:  # As a completion, which the rule takes note of without judging it.
                self._rule.on_trial_add(None, self._stubs[entry.number])
                self._rule.on_trial_complete(None, self._stubs[entry.number], point)

    def store(self, entry: Entry, error: Exception | None = None) -> None:
        self.entries[entry.number] = entry
        self._tell(Update(entry, error))

    def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> str:
        if error := result.get("error"):
            self._end(trial, error)
            if isinstance(error, SartoError):
                return self.STOP
            # An unforeseen error, such as one of CUDA's, can spoil its process for the next trial.
            # The worker goes on to raise it, which is how Tune is kept from reusing that process.
            return self.CONTINUE
        entry, [point] = self.entries[trial.config["number"]], result["points"]
        if point["epoch"] <= len(entry.curve):  # A trial that resumes reports its last epoch again.
            return self.CONTINUE
        is_over = point.pop(HAS_ENDED, False) or point["epoch"] == trial.config["spec"].epochs
        self._rule.on_trial_add(None, stub := self._stubs[entry.number])
        decision = self._rule.on_trial_result(None, stub, point)
        stops = decision == self.STOP and not is_over
        entry = entry.scored(point, self.experiment.mode)
        self.store(replace(entry, state="stopped") if stops else entry)
        return self.STOP if stops else self.CONTINUE

    def on_trial_complete(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> None:
        self._end(trial, None)

    def on_trial_error(self, tune_controller: Any, trial: Trial) -> None:
        """A worker died. Tune's own retries leave out a reused one that dies as it is handed its trial."""
        if self.entries[number := trial.config["number"]].state != "running":
            return
        self._deaths[number] += 1
        if self._deaths[number] < _MOST_DEATHS:
            self.waiting.append(number)
            return
        error = TrialLost(
            f"its worker died {_MOST_DEATHS} times, most likely killed for lack of memory. "
            "Ask for more `memory`, or run fewer trials at once by giving each a larger share."
        )
        error.add_note(f"Ray reported: {trial.get_error()}")
        self._end(trial, error)

    def _end(self, trial: Trial, error: Exception | None) -> None:
        if (entry := self.entries[trial.config["number"]]).state == "running":
            summary = _summary(error) if error else None
            self.store(replace(entry, state=_state_after(error), error=summary), error)


class Resumer(Searcher):
    """Suggests the unfinished trials, and then new ones."""

    def __init__(self, recorder: Recorder) -> None:
        super().__init__()
        self._recorder = recorder

    def suggest(self, trial_id: str) -> dict[str, Any] | None:
        recorder = self._recorder
        if recorder.waiting:
            entry = recorder.entries[recorder.waiting.pop(0)]
        elif len(recorder.entries) < recorder.experiment.size:
            recorder.store(entry := draw(recorder.experiment, list(recorder.entries.values())))
        else:
            return None  # For now: a running trial may yet lose its worker.
        return {"number": entry.number, "spec": recorder.experiment.trial(entry)}

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """Each draw learns from the recorder."""


def _state_after(error: Exception | None) -> TrialState:
    if isinstance(error, TrialLost | MemoryError) or "DefaultCPUAllocator" in str(error):
        return "lost"
    return "failed" if error else "finished"


def _summary(error: Exception) -> str:
    """For the published record, which names no folder. The trial's log has the rest."""
    message = str(error) if isinstance(error, SartoError) else f"{type(error).__name__}: {error}"
    return re.sub(r"(?<![\w/])/(?:[^\s/]+/)+", ".../", message.partition("\n")[0])
