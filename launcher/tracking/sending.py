"""Sending a run's metrics to the site's trackers."""

import json
import os
import pickle
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from sarto.configs.errors import InputError, SartoError
from sarto.configs.schema.site import Site
from sarto.jobs.store.run import Run
from sarto.launcher.terminal import say
from sarto.launcher.tracking.collecting import collect
from sarto.launcher.tracking.to_mlflow import MlflowTracker
from sarto.launcher.tracking.to_wandb import WandbTracker
from sarto.launcher.tracking.tracker import Delivery, TrackedRun, Tracker
from sarto.launcher.workspace.lock import locked

TRACKERS: tuple[type[Tracker[Any]], ...] = (MlflowTracker, WandbTracker)


def trackers_of(site: Site) -> list[Tracker[Any]]:
    return [kind(settings) for kind in TRACKERS if (settings := getattr(site.trackers, kind.package))]


def check_installed(tracker: Tracker[Any]) -> None:
    # The libraries make folders of their own names, which Python takes for namespace packages.
    if not getattr(find_spec(tracker.package), "origin", None):
        raise InputError(f"{tracker.title} is not installed. Run `pip install 'sarto[{tracker.package}]'`.")


def send_metrics(run: Run, site: Site) -> bool:
    """Whether every tracker got all that is new. One that fails is a warning, and holds up no other."""
    failed = []
    for tracker in trackers_of(site):
        try:
            check_installed(tracker)
            # Two senders could each find a run missing, and both create it.
            with locked(run.store, "tracking-lock"):
                delivery = _deliver(tracker, collect(run), run.store.path / "tracking")
            count = delivery.updated
            news = f"updated {count} run{'s' * (count > 1)}" if count else "nothing new"
            say(f"{tracker.title}: {news} in {delivery.place}")
        except Exception as error:  # Whatever it is, the run itself has come to no harm.
            failed.append(tracker)
            say(f"warning: {tracker.title} did not get all the metrics: {error}", "yellow")
    if failed:
        say(f"The metrics are still in the workspace. `sarto track {run.name}` sends them.", "yellow")
    return not failed


@contextmanager
def sending_afterwards(run: Run, site: Site) -> Iterator[None]:
    """Also when the run fails, since its curves then tell why."""
    try:
        yield
    except SartoError:
        send_metrics(run, site)
        raise
    send_metrics(run, site)


def environment_of(tracker: Tracker[Any]) -> dict[str, str]:
    return {**tracker.patience, **os.environ, **tracker.privacy}


def _deliver(tracker: Tracker[Any], runs: Sequence[TrackedRun], folder: Path) -> Delivery:
    """In a new process: a library reads its variables as it is imported, and the caller may use it too."""
    ended = subprocess.run(
        [sys.executable, "-P", "-m", "sarto.launcher.tracking.process"],
        input=pickle.dumps(partial(tracker.send, runs, folder)),
        env=environment_of(tracker),
        capture_output=True,
    )
    answers = [line for line in ended.stdout.splitlines() if line.startswith(b"{")]
    if not answers:
        last = ended.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise SartoError(f"its process ended with status {ended.returncode}. {last}")
    answer = json.loads(answers[-1])
    if "error" in answer:
        raise SartoError(answer["error"])
    return Delivery(**answer)
