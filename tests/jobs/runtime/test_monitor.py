from types import SimpleNamespace

import pytest

from sarto.configs.records import read_record
from sarto.jobs.runtime import monitor as module
from sarto.jobs.runtime.monitor import Monitor


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0)
    clock.time = clock.monotonic = lambda: clock.now
    monkeypatch.setattr(module, "time", clock)
    return clock


@pytest.fixture
def file(tmp_path):
    return tmp_path / "progress.json"


@pytest.mark.parametrize("sign", [Monitor.beat, Monitor.check])
def test_a_sign_of_life_is_news_to_status_and_brings_a_note_that_came_too_soon(clock, file, sign):
    monitor = Monitor(file)
    monitor.progress(542, 542, "steps", phase="train")
    monitor.note(phase="scoring")
    clock.now = 9
    sign(monitor)
    assert (read_record(file)["at"], read_record(file)["phase"]) == (0, "train")
    clock.now = 700
    sign(monitor)
    progress = read_record(file)
    assert (progress["at"], progress["phase"], progress["done"]) == (700, "scoring", 542)


def test_a_repeat_does_not_hold_back_the_note_after_it(clock, file):
    monitor = Monitor(file)
    monitor.progress(1, 9, "steps", phase="training")
    clock.now = 60
    monitor.check()
    monitor.note(phase="saving")
    assert read_record(file)["phase"] == "saving"


def test_a_job_that_only_watches_leaves_its_trials_progress_alone(clock, file):
    Monitor(file).progress(3, 9, "steps")
    clock.now = 700
    Monitor(file).beat()
    assert (read_record(file)["at"], read_record(file)["done"]) == (0, 3)
