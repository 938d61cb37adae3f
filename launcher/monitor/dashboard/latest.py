"""A reading that all requests share, so that neither more viewers nor a stalled Slurm cost more."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Generic, TypeVar

T = TypeVar("T")


class Latest(Generic[T]):
    """Reads only when asked, one reading at a time, and rests for `seconds` after each.

    A reading that takes more than `patience` seconds goes on aside, and callers get the one before it.
    """

    def __init__(self, read: Callable[[], T], seconds: float, patience: float = 2) -> None:
        self._read = read
        self._seconds = seconds
        self._patience = patience
        self._lock = threading.Lock()
        self._finished: Future[T] | None = None
        self._newest: Future[T] = Future()
        self._patient_until = 0.0
        self._expires = -float("inf")

    def get(self) -> T:
        """The very first reading is waited for. One that failed raises its error."""
        return (self._refresh() or self._newest).result()

    def peek(self) -> T | None:
        """The same, but None while the first reading keeps us waiting."""
        reading = self._refresh()
        return reading.result() if reading else None

    def _refresh(self) -> Future[T] | None:
        with self._lock:
            if time.monotonic() >= self._expires:
                self._expires, self._patient_until = float("inf"), time.monotonic() + self._patience
                self._newest = Future()
                threading.Thread(target=self._take, args=[self._newest], daemon=True).start()
        wait([self._newest], max(0, self._patient_until - time.monotonic()))
        return self._finished

    def _take(self, reading: Future[T]) -> None:
        try:
            value, error = self._read(), None
        except Exception as failure:
            error = failure
        with self._lock:
            self._finished, self._expires = reading, time.monotonic() + self._seconds
            if error:
                reading.set_exception(error)
            else:
                reading.set_result(value)
