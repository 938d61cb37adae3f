"""Earlier releases take the same lock, so its form on disk is fixed: a folder with a file `PID@HOST`."""

import os
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from sarto.jobs.store.store import Store
from sarto.launcher.workspace.lock import ABANDONED_AFTER, locked


def holders(store):
    with locked(store):
        return [path.name for path in (store.path / "lock").iterdir()]


@pytest.mark.parametrize("host", [socket.gethostname(), "elsewhere"], ids=["here", "elsewhere"])
def test_a_lock_is_waited_for_until_its_holder_has_died_here_or_fallen_silent_elsewhere(tmp_path, host):
    lock = tmp_path / "lock"
    with ThreadPoolExecutor() as pool, subprocess.Popen(["cat"], stdin=subprocess.PIPE) as holder:
        lock.mkdir()
        (lock / f"{holder.pid}@{host}").touch()
        taking = pool.submit(holders, Store(tmp_path))
        assert wait([taking], 0.3).not_done
        holder.communicate()
        if host == "elsewhere":
            assert wait([taking], 0.3).not_done
            os.utime(lock, (0, time.time() - ABANDONED_AFTER))
        assert taking.result(60) == [f"{os.getpid()}@{socket.gethostname()}"]
    assert not lock.exists()
