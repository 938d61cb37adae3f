"""A stage that misbehaves on demand, to try the real runner and backends without paying for torch.

`python -m tests.toy_stage WORKSPACE SETTINGS [site.KEY=VALUE ...]` submits one and prints its run's name.
"""

import ctypes
import importlib
import json
import os
import resource
import signal
import socket
import sys
import time
from pathlib import Path

import sarto.jobs.runtime.runner
from sarto.configs.schema.section import Section
from sarto.jobs.stages.kind import StageKind
from sarto.jobs.stages.pretrain.stage import environment


class ToySettings(Section):
    saves: bool = False
    fault: str | None = None
    gate: str = "/"
    on_host: str | None = None
    """If given, the only host on which the fault happens."""
    naps: int = 1
    """Short sleeps between two signs of life."""


class ToyKind(StageKind):
    name, settings = "toy", ToySettings
    resource_class, layout = "pretrain", "a task a rank"

    def width(self, stage):
        return 64

    def run(self, context):
        misbehave(context)


KIND = ToyKind()


def misbehave(context):
    settings, rank = context.settings, context.allocation.rank
    seen = {
        "host": socket.gethostname(),
        "local_rank": int(environment(context.allocation)["LOCAL_RANK"]),
        "interface": context.allocation.interface,
        "memory": context.allocation.memory_bytes,
        "code": sarto.jobs.runtime.runner.__file__,
        "environment": dict(os.environ),
    }
    (context.out / f"{rank}.json").write_text(json.dumps(seen))
    (context.allocation.exchange / f"here-{rank}").touch()
    while len(list(context.allocation.exchange.glob("here-*"))) < context.allocation.ranks:
        context.monitor.check()
        time.sleep(0.05)
    if settings.saves:
        context.monitor.saved()
    fault = settings.fault if settings.on_host in (None, seen["host"]) else None
    if rank == context.allocation.ranks - 1:
        match fault:
            case "aborts":
                resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
                os.abort()
            case "raises":
                raise ValueError("the last rank \x1b[31mfell over")
            case "dies":
                os.kill(os.getpid(), signal.SIGKILL)
            case "hoards":
                hoard = b"x" * (2 * context.allocation.memory_bytes)
                raise ValueError(f"nothing kept it from taking {len(hoard)} bytes")
            case "hangs":
                time.sleep(3600)
            case "blocks":  # In C, as in a collective, where no handler of Python's gets to run.
                mutex = ctypes.create_string_buffer(64)
                for _ in range(2):
                    ctypes.CDLL(None).pthread_mutex_lock(mutex)
    while fault or not Path(settings.gate).exists():
        context.monitor.check()
        context.monitor.progress(1, 2, "gates")
        for _ in range(settings.naps):
            time.sleep(0.05)


def main(workspace, settings, *overrides):
    from sarto.configs.loading.load import load_site
    from sarto.jobs.stages.kinds import KINDS
    from sarto.launcher.submit.launch import start_errand
    from sarto.launcher.workspace.runs import Workspace

    KINDS["toy"] = KIND
    site = load_site(None, overrides)
    launched = start_errand(KIND, ToySettings(**json.loads(settings)), site, Workspace(Path(workspace)))
    print(launched.run.name, flush=True)
    launched.backend.attend(launched.drafts, {}, lambda: None)


if __name__ == "__main__":
    # Under its own name, by which the job finds `KIND`.
    importlib.import_module("tests.toy_stage").main(*sys.argv[1:])
