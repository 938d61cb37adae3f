"""A trial inside a Ray worker."""

import gc
import os
import pickle
import queue
import socket
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ray import tune

from sarto.jobs.ray_cluster.environment import Home
from sarto.jobs.runtime import signals
from sarto.jobs.runtime.monitor import Interrupted, Monitor
from sarto.jobs.sweep.trial import Trial

_SECONDS_BETWEEN_PULSES = 1.0


class Worker(tune.Trainable):
    """Tune calls `step` for as long as a trial should go on. The trial itself runs in a thread."""

    def setup(self, config: dict[str, Any]) -> None:
        self._home = Home(Path.home())
        self._events: queue.SimpleQueue[tuple[Any, ...]] = queue.SimpleQueue()
        self._verdicts: queue.SimpleQueue[bool] = queue.SimpleQueue()
        self._last_event: str | None = None
        self._thread = threading.Thread(target=self._run, args=[config["trial"]], daemon=True)

    def step(self) -> dict[str, Any]:
        """Returns at the trial's next epoch, end or sign of life. A stuck trial therefore says nothing."""
        if self._last_event == "ended":
            raise RuntimeError("this worker is not to be used again")
        if self._thread.ident is None:
            self._thread.start()
        self._answer(True)
        since = time.monotonic()
        while True:
            with suppress(queue.Empty):
                event = self._events.get(timeout=_SECONDS_BETWEEN_PULSES)
                self._last_event = event[0]
                return {"event": event}
            if signals.silence() < time.monotonic() - since:
                return {"event": ("pulse",)}

    def cleanup(self) -> None:
        self._answer(False)
        if self._thread.is_alive():
            self._thread.join()

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.cleanup()
        gc.collect()  # The last trial's model may be held by a cycle.
        self.setup(new_config)
        return True

    def _answer(self, goes_on: bool) -> None:
        if self._last_event == "epoch":
            self._last_event = None
            self._verdicts.put(goes_on)

    def _on_epoch(self, epoch: int, figures: dict[str, float]) -> bool:
        self._events.put(("epoch", epoch, {name: float(value) for name, value in figures.items()}))
        while True:
            with suppress(queue.Empty):
                return self._verdicts.get(timeout=0.1)
            if self._home.stopping:
                raise Interrupted

    def _run(self, pickled: str) -> None:
        try:
            trial: Trial = pickle.loads(bytes.fromhex(pickled))
            with self._home.busy(), _output_to(trial.log):
                devices = os.environ.get("CUDA_VISIBLE_DEVICES", "")
                print(f"host={socket.gethostname()} CUDA_VISIBLE_DEVICES={devices}", flush=True)
                monitor = _WorkerMonitor(trial.monitor, self._home)
                monitor.check()
                trial.run(monitor, self._on_epoch)
        except Interrupted:
            return
        except BaseException as error:
            self._events.put(("ended", _portable(error)))
        else:
            self._events.put(("ended", None))


class _WorkerMonitor(Monitor):
    """Workers are shielded from signals, and hear of a stop from their node's task."""

    def __init__(self, monitor: Monitor, home: Home) -> None:
        vars(self).update(vars(monitor))
        self._home = home

    @property
    def stopping(self) -> bool:
        return self._home.stopping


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
    except Exception:
        traceback.print_exc()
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
