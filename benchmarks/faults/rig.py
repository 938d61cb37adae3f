"""A workload's own sandbox and small disk, so that each fault hits one workload alone."""

import os
import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.sandbox_fixtures import Cluster


@contextmanager
def own_cluster(name: str) -> Iterator[Cluster]:
    cluster = Cluster(f"faults-{os.getpid()}-{name}"[:32])
    # A benchmark that is resumed has records of an earlier sandbox's jobs, so ids must not start over.
    cluster.up(accounting=False, settings={"FirstJobId": str(int(time.time()) % 10**7 + 1)})
    try:
        yield cluster
    finally:
        cluster.down()


@contextmanager
def small_disk(folder: Path) -> Iterator[None]:
    """Cover a folder with a tmpfs that has its files. They are written back at the end."""
    folder.mkdir(exist_ok=True)
    aside = folder.with_name(f"{folder.name}.copy")
    with ExitStack() as stack:
        _copy(folder, aside)
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=96M", "sarto-faults", folder], check=True)
        stack.callback(_copy, aside, folder)
        stack.callback(subprocess.run, ["umount", "--lazy", folder], check=True)
        _copy(aside, folder)
        stack.callback(_copy, folder, aside)
        yield
    shutil.rmtree(aside)


def _copy(source: Path, target: Path) -> None:
    target.mkdir(exist_ok=True)
    subprocess.run(["find", target, "-mindepth", "1", "-delete"], check=True)
    subprocess.run(["cp", "--archive", f"{source}/.", target], check=True)
