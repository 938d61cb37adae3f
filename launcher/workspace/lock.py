"""The workspace's lock, held while claims are read and written. It is a folder: `flock` is not everywhere."""

import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import psutil

from sarto.configs.errors import InputError
from sarto.jobs.store.store import Store
from sarto.launcher.terminal import say

ABANDONED_AFTER = 120
"""Seconds without a touch, after which a process on another host counts as gone."""


@contextmanager
def locked(store: Store, name: str = "lock") -> Iterator[None]:
    lock = store.path / name
    owner = lock / f"{os.getpid()}@{socket.gethostname()}"
    try:
        store.path.mkdir(parents=True, exist_ok=True)
        _take(owner)
    except OSError as error:
        raise InputError(
            f"Cannot write in {store.path.parent}: {error.strerror}. Choose another --workspace."
        ) from None
    try:
        with kept_fresh([lock]):
            yield
    finally:
        # A command that was suspended for long has lost the lock, and another may hold it by now.
        with suppress(OSError):
            owner.unlink()
            lock.rmdir()


def stage_lock(entry: str) -> str:
    """The name of the lock that is held while the login node makes a stage."""
    return f"lock-{entry.replace('/', '-')}"


@contextmanager
def kept_fresh(paths: list[Path]) -> Iterator[None]:
    """Touch these now and then, which is how other hosts see that this process lives."""
    over = threading.Event()

    def touch() -> None:
        while not over.wait(10):
            for path in paths:
                with suppress(OSError):
                    os.utime(path)

    threading.Thread(target=touch, daemon=True).start()
    try:
        yield
    finally:
        over.set()


def is_fresh(path: Path) -> bool:
    return time.time() - path.stat().st_mtime < ABANDONED_AFTER


def is_held(store: Store, name: str) -> bool:
    try:
        return is_fresh(store.path / name)
    except FileNotFoundError:
        return False


def _take(owner: Path) -> None:
    lock = owner.parent
    for looks in count():
        with suppress(FileExistsError):
            lock.mkdir()
            owner.touch()
            return
        if looks == 10:
            say("Waiting for another command in this workspace to finish.")
        with suppress(FileNotFoundError):
            _break_if_abandoned(lock)
        time.sleep(0.2)


def _break_if_abandoned(lock: Path) -> None:
    """Only the waiter that removes the owner's note goes on, so that none can break a newer lock."""
    owners = list(lock.iterdir())
    pid, _, host = owners[0].name.partition("@") if owners else ("", "", "")
    if not is_fresh(lock) or (host == socket.gethostname() and not psutil.pid_exists(int(pid))):
        for owner in owners:
            owner.unlink()
        with suppress(OSError):
            lock.rmdir()
