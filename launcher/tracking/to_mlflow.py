"""MLflow. The server says what it already has, so nothing is kept here."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from sarto.configs.schema.trackers import Mlflow
from sarto.launcher.tracking.tracker import CurvePoint, Delivery, TrackedRun, Tracker

if TYPE_CHECKING:
    from mlflow import MlflowClient

_STATUS = {"running": "RUNNING", "done": "FINISHED", "failed": "FAILED", "stopped": "KILLED"}
_LONGEST_NAME = 250
_LONGEST_VALUE = 6000


class MlflowTracker(Tracker[Mlflow]):
    title, package = "MLflow", "mlflow"
    privacy: ClassVar[Mapping[str, str]] = {
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "MLFLOW_MODEL_CATALOG_URI": "",
    }
    patience: ClassVar[Mapping[str, str]] = {
        "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
        "MLFLOW_HTTP_REQUEST_TIMEOUT": "30",
    }

    def send(self, runs: Sequence[TrackedRun], folder: Path) -> Delivery:
        from mlflow import MlflowClient

        client, name = MlflowClient(self.settings.uri), self.settings.experiment
        found = client.get_experiment_by_name(name)
        experiment = found.experiment_id if found else client.create_experiment(name)
        updated = sum(_update(client, experiment, tracked) for tracked in runs)
        return Delivery(updated, f"the experiment '{name}' at {self.settings.uri}")


def _update(client: "MlflowClient", experiment: str, tracked: TrackedRun) -> bool:
    from mlflow.entities import Metric, Param

    found = client.search_runs([experiment], f"tags.`sarto.id` = '{tracked.id}'")
    tags = {"sarto.id": tracked.id, "sarto.run": tracked.group, "sarto.kind": tracked.kind}
    run = (
        found[0]
        if found
        else client.create_run(experiment, round(1000 * tracked.started), tags, tracked.name)
    )

    points = [*tracked.curves, CurvePoint(0, tracked.results)]
    named = [CurvePoint(point.step, {_name(k): v for k, v in point.figures.items()}) for point in points]
    sent = {latest.key: latest.step for latest in run.data.to_proto().metrics}
    metrics = [
        Metric(name, value, run.info.start_time, point.step)
        for point in replace(tracked, curves=named).points_after(sent)
        for name, value in point.figures.items()
    ]
    # A parameter cannot change in MLflow, though one such as `zero_stage` may between two jobs.
    values = {_name(k): v if isinstance(v, str) else json.dumps(v) for k, v in tracked.settings.items()}
    params = [Param(k, v[:_LONGEST_VALUE]) for k, v in values.items() if k not in run.data.params]
    if metrics or params:
        client.log_batch(run.info.run_id, metrics, params, synchronous=True)

    if changed := (status := _STATUS[tracked.state]) != run.info.status:
        if tracked.state == "running":
            client.update_run(run.info.run_id, status)
        else:
            client.set_terminated(
                run.info.run_id, status, round(1000 * tracked.ended) if tracked.ended else None
            )
    return bool(metrics or params or changed or not found)


def _name(name: str) -> str:
    """MLflow takes few signs in a name, and reads it as a relative path."""
    parts = re.sub(r"[^\w./ -]", "_", name)[:_LONGEST_NAME].split("/")
    return "/".join(re.sub(r"^\.+|^$", "_", part) for part in parts)[:_LONGEST_NAME]
