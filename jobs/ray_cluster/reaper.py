"""The process between a task and Ray, which removes all of Ray however the task ends.

Run as `reaper FOLDER DESCRIPTOR`. It forks the `node`, which thus keeps this process's imports. It ends when
the node does, or when its standard input closes, which the kernel sees to even if the task is killed.
"""

import os
import select
import shutil
import sys
import time

from sarto.jobs.runtime.descendants import adopt_orphans, kill_descendants
from sarto.jobs.runtime.garbage import collect_less_often


def main(folder: str, descriptor: str) -> None:
    adopt_orphans()
    collect_less_often()
    if not (node := os.fork()):
        with open(os.devnull) as nothing:  # noqa: PTH123
            os.dup2(nothing.fileno(), 0)
        from sarto.jobs.ray_cluster.node import main as run_node

        return run_node(folder, descriptor)
    try:
        os.close(int(descriptor))
        while (status := _status(node)) is None and not select.select([sys.stdin], [], [], 0.2)[0]:
            pass
        if (
            status is None
        ):  # The task can see a killed node's socket close a moment before its status is there.
            time.sleep(0.1)
            status = _status(node)
        if status and status < 0:
            print(f"Its main process got signal {-status}, perhaps for lack of memory.", flush=True)
    finally:
        kill_descendants()  # Ray has nothing to save, and given TERM it would drain for half a minute.
        shutil.rmtree(folder, ignore_errors=True)
    os._exit(0)  # The task waits for this, and unloading libraries takes a second.


def _status(pid: int) -> int | None:
    ended, status = os.waitpid(pid, os.WNOHANG)
    return os.waitstatus_to_exitcode(status) if ended else None


if __name__ == "__main__":
    main(*sys.argv[1:])
