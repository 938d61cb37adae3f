"""How a job's time is divided among its stages."""

from types import SimpleNamespace

import pytest

from sarto.jobs.runtime import provenance as module
from sarto.jobs.runtime.monitor import PROGRESS, Monitor
from sarto.jobs.runtime.provenance import Meter, provenance
from sarto.slurm.submit.request import Shape


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now, time=lambda: clock.now)
    monkeypatch.setattr(module, "time", clock)
    return clock


@pytest.fixture
def trials(tmp_path):
    folders = [tmp_path / name for name in "abc"]
    for folder in folders:
        folder.mkdir()
    return folders


def started(trials, attempt="1"):
    meter = Meter(attempt, Shape())
    meter.start(trials)
    return meter


def begin(trial):
    Monitor(trial / PROGRESS).progress(1, 10, "steps")


def seconds(trials):
    return [provenance(trial)["seconds"] for trial in trials]


def test_equal_trials_that_take_turns_cost_the_same(clock, trials):
    meter = started(trials)
    clock.now += 30  # Ray starts.
    meter.charge()
    for trial in trials:
        begin(trial)
        clock.now += 600
        meter.charge()
        meter.stop(trial)
    assert seconds(trials) == [610, 610, 610]


def test_trials_that_run_side_by_side_share_the_time(clock, trials):
    meter = started(trials)
    begin(trials[0])
    begin(trials[1])
    clock.now += 600
    meter.stop(trials[0])
    meter.stop(trials[1])
    clock.now += 50
    meter.stop(trials[2])
    assert seconds(trials) == [300, 300, 50]


def test_a_trial_that_reports_no_progress_pays_for_the_time_before_its_end(clock, trials):
    meter = started(trials)
    for trial in trials:
        clock.now += 4
        meter.stop(trial)
    assert seconds(trials) == [4, 4, 4]


def test_after_a_restart_old_progress_does_not_make_a_trial_under_way(clock, trials):
    meter = started(trials)
    begin(trials[1])
    clock.now += 100
    meter.charge()

    meter = started(trials, "2")
    begin(trials[0])
    clock.now += 600
    meter.charge()
    assert seconds(trials) == [600, 100, 0]
