"""Ray Tune places, reuses and replaces workers. What to run and when to stop, it asks the task.

So Tune holds no state worth restoring: `Tuner.restore` loses ASHA's rungs and cannot extend a search.
"""

import os
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from ray import tune
from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from sarto.configs.errors import SartoError
from sarto.jobs.ray_cluster.slots import slots_per_node, trial_resources
from sarto.jobs.sweep.worker import Worker
from sarto.slurm.in_job.allocation import Allocation

_RETRIES = 2
"""For a trial whose worker is lost. A trial's own errors come as results, and are not retried."""


class _Source(Searcher):
    """Asks for a trial only when a slot is free, so that it is drawn knowing all that can be known."""

    def __init__(self, task: Connection, slots: int) -> None:
        super().__init__()
        self._task = task
        self._free = slots

    def suggest(self, trial_id: str) -> Any:
        if not self._free:
            return None
        self._free -= 1
        self._task.send(("next",))
        return self._task.recv() or Searcher.FINISHED

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        self._free += 1

    def get_state(self) -> dict[str, Any]:
        return {}


class _Relay(FIFOScheduler):
    def __init__(self, task: Connection) -> None:
        super().__init__()
        self._task = task

    def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> str:
        kind, *details = result["event"]
        self._task.send((kind, trial.config["name"], *details))
        if kind == "ended" and details[0] and not isinstance(details[0], SartoError):
            # An unforeseen error, such as one of CUDA's, can spoil its process for the next trial.
            # One more step makes the worker fail, which is how Tune is kept from reusing it.
            trial.max_failures = 0
            return self.CONTINUE
        goes_on = self._task.recv() if kind == "epoch" else kind != "ended"
        return self.CONTINUE if goes_on else self.STOP


class _Losses(tune.Callback):
    def __init__(self, task: Connection) -> None:
        self._task = task

    def on_trial_error(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        if not trial.max_failures:
            return
        error = SartoError(
            f"its worker died {trial.num_failures} times, most likely killed for lack of memory. "
            "Ask for more `memory`, or run fewer trials at once by giving each a larger share."
        )
        error.add_note(f"Ray reported: {trial.get_error()}")
        self._task.send(("ended", trial.config["name"], error))


def drive(task: Connection, allocation: Allocation, folder: Path) -> None:
    slots = slots_per_node(allocation) * allocation.ranks
    # By default Tune starts the workers of a custom searcher one after another.
    os.environ["TUNE_MAX_PENDING_TRIALS_PG"] = str(slots)
    tune.run(
        Worker,
        name="trials",
        num_samples=-1,
        search_alg=_Source(task, slots),
        scheduler=_Relay(task),
        callbacks=[_Losses(task)],
        resources_per_trial=tune.PlacementGroupFactory([trial_resources(allocation)]),
        reuse_actors=True,
        max_failures=_RETRIES,
        raise_on_failed_trial=False,
        storage_path=str(folder / "tune"),
        trial_dirname_creator=lambda trial: trial.trial_id,
        verbose=0,
    )
