"""A trial inside a Ray worker."""

import gc
import os
import pickle
import socket
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

from ray import tune

from sarto.jobs.ray_cluster.environment import Home
from sarto.jobs.runtime.failure import print_error
from sarto.jobs.runtime.monitor import Interrupted, Monitor

_freeze_once = cache(gc.freeze)


def trainable(config: dict[str, Any]) -> None:
    spec, home, goes_on = config["spec"], Home(Path.home()), True

    def on_epoch(epoch: int, figures: dict[str, float]) -> bool:
        nonlocal goes_on
        home.busy.unlink()
        try:  # In a list, which Tune neither flattens nor mixes with figures of its own.
            tune.report({"points": [{"epoch": epoch, **{name: float(v) for name, v in figures.items()}}]})
        except SystemExit:  # Tune's way to stop a trial. It is put off until the trial has tidied up.
            goes_on = False
        home.busy.touch()
        return goes_on

    _freeze_once()  # Or each collection spends a tenth of a second on Ray's own objects.
    gc.collect()  # The last trial's model may be held by a cycle.
    try:
        with _output_to(spec.log):
            home.busy.touch()
            devices = os.environ.get("CUDA_VISIBLE_DEVICES", "")
            print(f"host={socket.gethostname()} CUDA_VISIBLE_DEVICES={devices}", flush=True)
            monitor = _WorkerMonitor(spec.monitor, home)
            monitor.check()
            spec.run(monitor, on_epoch)
    except Interrupted:
        home.busy.unlink()
        threading.Event().wait()  # It has neither ended nor failed, so Tune must hear nothing.
    except BaseException as error:
        home.busy.unlink(missing_ok=True)
        if goes_on:
            tune.report({"error": _portable(error)})
            raise
    home.busy.unlink(missing_ok=True)
    if not goes_on:
        sys.exit(0)


class _WorkerMonitor(Monitor):
    """Workers are shielded from signals. Stop requests and signs of life go through their node's task."""

    def __init__(self, monitor: Monitor, home: Home) -> None:
        vars(self).update(vars(monitor))
        self._home = home

    @property
    def stopping(self) -> bool:
        return self._home.stop.exists()

    def _pulse(self) -> None:
        self._home.pulse.touch()


@contextmanager
def _output_to(path: Path) -> Iterator[None]:
    """By descriptor, which catches what native libraries print too."""
    path.parent.mkdir(parents=True, exist_ok=True)
    originals = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
    try:
        with path.open("ab") as log:
            for descriptor in originals:
                os.dup2(log.fileno(), descriptor)
        yield
    except Exception as error:
        print_error(error)
        raise
    finally:
        with suppress(OSError):
            sys.stdout.flush()
            sys.stderr.flush()
        for descriptor, original in originals.items():
            os.dup2(original, descriptor)
            os.close(original)


def _portable(error: BaseException) -> Exception:
    """The error with its traceback as a note, in a form that the task can load without importing torch."""
    kind = type(error)
    portable: Exception = RuntimeError(f"{kind.__name__}: {error}")
    if isinstance(error, Exception) and kind.__module__.partition(".")[0] in ("builtins", "sarto"):
        with suppress(Exception):
            portable = pickle.loads(pickle.dumps(error))
    portable.add_note("".join(traceback.format_exception(error)).rstrip())
    return portable
