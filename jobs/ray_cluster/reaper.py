"""The process between a task and Ray, which removes all of Ray however the task ends.

Run as `reaper FOLDER DESCRIPTOR COMMAND...`. It ends when the command does, or when its standard input
closes, which the kernel sees to even if the task is killed.
"""

import ctypes
import os
import select
import shutil
import subprocess
import sys
import time
from contextlib import suppress

import psutil

_PR_SET_CHILD_SUBREAPER = 36


def main(folder: str, descriptor: str, *command: str) -> None:
    # Orphans become this process's children, so Ray's can be told from any other Ray's on the node.
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    try:
        node = subprocess.Popen(command, stdin=subprocess.DEVNULL, pass_fds=[int(descriptor)])
        os.close(int(descriptor))
        while node.poll() is None and not select.select([sys.stdin], [], [], 0.2)[0]:
            pass
        # The task can see a killed node's socket close a moment before its status is there.
        with suppress(subprocess.TimeoutExpired):
            if (status := node.wait(0.1)) < 0:
                print(f"Its main process got signal {-status}, perhaps for lack of memory.", flush=True)
    finally:
        _kill_descendants()
        shutil.rmtree(folder, ignore_errors=True)


def _kill_descendants() -> None:
    """Ray has nothing to save, and given TERM it would drain for half a minute."""
    while descendants := psutil.Process().children(recursive=True):
        for process in descendants:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        time.sleep(0.02)
        with suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass


if __name__ == "__main__":
    main(*sys.argv[1:])
