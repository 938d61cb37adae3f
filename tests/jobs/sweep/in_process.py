"""Sweeps with no Ray cluster: the searcher and scheduler are called as `Tuner` would, a trial at a time."""

from functools import partial
from unittest.mock import patch

import ray
from ray.tune.experiment import Trial

from sarto.jobs.sweep import stage
from sarto.jobs.sweep.tuner import Recorder, Resumer


class WorkerDied(Exception):
    """For a trial to raise in place of being killed."""


def without_cluster():
    return patch.object(stage, "run_trials", _run_trials)


def _run_trials(context, experiment, hear):
    recorder = Recorder(experiment, hear)
    searcher = Resumer(recorder)

    def on_epoch(trial, epoch, figures):
        return recorder.on_trial_result(None, trial, {"points": [{"epoch": epoch, **figures}]}) == "CONTINUE"

    while config := searcher.suggest(""):
        trial = Trial("", config=config, stub=True)
        spec = trial.config["spec"]
        try:
            spec.run(spec.monitor, partial(on_epoch, trial))
        except WorkerDied:
            trial.get_error = lambda: "killed"
            recorder.on_trial_error(None, trial)
        except Exception as error:
            recorder.on_trial_result(None, trial, {"error": error})
        else:
            recorder.on_trial_complete(None, trial, {})
    assert not ray.is_initialized()
