"""A job's first step inside a container: restore what the runtime dropped, and start Python again.

`python container_entry.py VARIABLES JOB_FOLDER ARGUMENT...`. It is run by its path and imports nothing of
Sarto's, because the image may have replaced the `PYTHONPATH` that leads to the job's copy of the code.
"""

import os
import sys
from pathlib import Path


def main(variables: str, folder: str, *arguments: str) -> None:
    for entry in filter(None, Path(variables).read_bytes().split(b"\0")):
        name, _, value = entry.partition(b"=")
        os.environb[name] = value
    Path(variables).unlink()
    code = str(Path(__file__).parents[3])
    others = [
        entry for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry not in ("", code)
    ]
    os.environ["PYTHONPATH"] = os.pathsep.join([code, *others])
    os.chdir(folder)
    own_flags = sys.orig_argv[1 : -len(sys.argv)]
    os.execv(sys.executable, [sys.executable, *own_flags, *arguments])


if __name__ == "__main__":
    main(*sys.argv[1:])
