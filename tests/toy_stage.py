"""A stage that misbehaves on demand, to try the real runner and backends without paying for torch.

`python -m tests.toy_stage WORKSPACE SETTINGS [site.KEY=VALUE ...]` submits one and prints its run's name.
"""

import ctypes
import json
import os
import signal
import socket
import sys
import time
from pathlib import Path

import sarto.jobs.runtime.runner
from sarto.jobs.stages.pretrain.stage import environment


def run(context):
    settings, rank = context.settings, context.allocation.rank
    seen = {
        "host": socket.gethostname(),
        "local_rank": int(environment(context.allocation)["LOCAL_RANK"]),
        "interface": context.allocation.interface,
        "code": sarto.jobs.runtime.runner.__file__,
        "environment": dict(os.environ),
    }
    (context.out / f"{rank}.json").write_text(json.dumps(seen))
    (context.allocation.exchange / f"here-{rank}").touch()
    while len(list(context.allocation.exchange.glob("here-*"))) < context.allocation.ranks:
        context.monitor.check()
        time.sleep(0.05)
    if settings.get("saves"):
        context.monitor.saved()
    if rank == context.allocation.ranks - 1:
        match settings.get("fault"):
            case "raises":
                raise ValueError("the last rank \x1b[31mfell over")
            case "dies":
                os.kill(os.getpid(), signal.SIGKILL)
            case "hangs":
                time.sleep(3600)
            case "blocks":  # In C, as in a collective, where no handler of Python's gets to run.
                mutex = ctypes.create_string_buffer(64)
                for _ in range(2):
                    ctypes.CDLL(None).pthread_mutex_lock(mutex)
    while settings.get("fault") or not Path(settings.get("gate", "/")).exists():
        context.monitor.check()
        context.monitor.progress(1, 2, "gates")
        time.sleep(0.05)


def main(workspace, settings, *overrides):
    from sarto.configs.loading.load import load_site
    from sarto.jobs.stages.kinds import KINDS, Kind
    from sarto.launcher.backends.local import walk
    from sarto.launcher.submit.errands import start_errand
    from sarto.launcher.workspace.runs import Workspace

    KINDS["toy"] = Kind("tests.toy_stage", "pretrain", "a task a rank")
    site = load_site(None, overrides)
    launched = start_errand(
        "toy", {"batch_size": 64, **json.loads(settings)}, site, Workspace(Path(workspace))
    )
    print(launched.run.name, flush=True)
    if site.backend == "local":
        walk(launched.drafts, {}, lambda: None)


if __name__ == "__main__":
    main(*sys.argv[1:])
