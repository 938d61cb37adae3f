"""The process between a task and Ray, which removes all of Ray however the task ends.

Run as `reaper FOLDER DESCRIPTOR COMMAND...`. It ends when the command does, or when its standard input
closes, which the kernel sees to even if the task is killed.
"""

import os
import select
import shutil
import subprocess
import sys
from contextlib import suppress

from sarto.jobs.runtime.descendants import adopt_orphans, kill_descendants


def main(folder: str, descriptor: str, *command: str) -> None:
    adopt_orphans()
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
        kill_descendants()  # Ray has nothing to save, and given TERM it would drain for half a minute.
        shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
