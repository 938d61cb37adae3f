"""Earlier releases take the same lock, so its form on disk is fixed: a folder with a file `PID@HOST`."""

import os
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from sarto.configs.loading.load import load_recipe, load_site
from sarto.jobs.stages import base
from sarto.jobs.store.store import Store
from sarto.launcher.submit.launch import intend, launch
from sarto.launcher.workspace.garbage import find_garbage
from sarto.launcher.workspace.lock import ABANDONED_AFTER, locked
from sarto.launcher.workspace.runs import Workspace
from tests.tiny_models import tiny_model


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


def test_a_command_that_lost_the_lock_does_not_release_its_next_holders(tmp_path):
    with locked(Store(tmp_path)):
        [own] = (tmp_path / "lock").iterdir()
        other = own.rename(own.with_name("1@elsewhere"))
    assert other.exists()


def test_a_download_holds_no_lock_but_its_own_and_gc_leaves_it_alone(tmp_path, monkeypatch):
    tiny_model(tmp_path / "bert")
    (tmp_path / "recipe.yaml").write_text("encoders: {bert: {base: ./bert}}")
    workspace, copy, seen = Workspace(tmp_path / "runs"), base.KIND.run, []

    def download(context):
        seen.append(
            ([path.name for path in workspace.store.path.glob("lock*")], list(find_garbage(workspace)))
        )
        copy(context)

    monkeypatch.setattr(base.KIND, "run", download)
    run = launch(intend(load_recipe(tmp_path / "recipe.yaml"), load_site("local", []), workspace)).run
    assert seen == [([f"lock-base-{run.stages[0].key}"], [])]
    assert not list(workspace.store.path.glob("lock*"))
