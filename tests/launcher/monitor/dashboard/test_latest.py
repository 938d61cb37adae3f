import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from sarto.launcher.monitor.dashboard.latest import Latest
from tests.sandbox_fixtures import wait_for


def test_any_number_of_viewers_share_one_reading():
    latest = Latest(itertools.count().__next__, seconds=3600)
    with ThreadPoolExecutor(8) as viewers:
        assert set(viewers.map(lambda _: latest.get(), range(200))) == {0}


def test_a_stalled_reading_holds_nobody_up_and_is_not_repeated():
    answers, asked = threading.Semaphore(0), []

    def read():
        asked.append(None)
        answers.acquire()
        return len(asked)

    latest = Latest(read, seconds=0, patience=0)
    assert latest.peek() is None
    answers.release()
    assert wait_for(latest.peek) == 1
    assert [latest.get() for _ in range(20)] == [1] * 20
    answers.release()
    wait_for(lambda: latest.get() != 1)
    assert latest.get() == 2


def test_a_failed_reading_is_reported_and_then_tried_again():
    divisors = iter([0, 1])
    latest = Latest(lambda: 6 // next(divisors), seconds=0, patience=60)
    with pytest.raises(ZeroDivisionError):
        latest.get()
    assert latest.get() == 6
