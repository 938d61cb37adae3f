"""`/metrics`, for Prometheus. No label is a job's id or name, so that a long queue makes few series."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from sarto.launcher.monitor.dashboard.cluster import ClusterReading
from sarto.launcher.monitor.dashboard.runs import RUN_STATES, Runs
from sarto.launcher.monitor.queue.nodes import RESOURCES
from sarto.launcher.monitor.status.snapshot import StageStatus
from sarto.launcher.terminal import one_line

_RUNNING = {
    "progress_ratio": "The share of its work that is done.",
    "loss": "Its latest training loss.",
    "tokens_per_second": "Its training speed.",
    "remaining_seconds": "Its own estimate of the time left.",
    "checkpoint_age_seconds": "The time since it last saved.",
    "silent_seconds": "The time since its last news, once it is flagged as silent; else 0.",
    "gpu_use_ratio": "The share of time in which its GPU works.",
    "gpu_memory_bytes": "Its memory on the GPU.",
}


@dataclass(frozen=True)
class Metrics(Collector):
    runs: Runs
    queue: ClusterReading

    def collect(self) -> Iterator[GaugeMetricFamily]:
        yield from _runs(self.runs)
        answered = self.queue.jobs is not None
        yield _gauge("slurm_up", "Whether Slurm's controller answered.", "", {(): answered})
        if answered:
            yield from _queue(self.queue.snapshot)
        if accounting := self.queue.snapshot["accounting"]:
            yield from _usage(accounting)


def _runs(runs: Runs) -> Iterator[GaugeMetricFamily]:
    yield _gauge("runs_timestamp_seconds", "When the runs were read.", "", {(): runs.at})
    yield _gauge("runs_unreadable", "Runs whose plan cannot be read.", "", {(): len(runs.unreadable)})
    statuses = {name: watched.status for name, watched in runs.by_name.items()}
    states = {(run, state): now["state"] == state for run, now in statuses.items() for state in RUN_STATES}
    yield _gauge("run_state", "1 for the state that a run is in.", "run state", states)

    stages = {(run, stage["name"]): stage for run, now in statuses.items() for stage in now["stages"]}
    current = {(*key, stage["state"]): 1 for key, stage in stages.items()}
    yield _gauge("stage_state", "1 for the state that a stage is in.", "run stage state", current)
    restarts = {key: stage["restarts"] for key, stage in stages.items()}
    yield _gauge("stage_restarts", "How often a stage's last job was started again.", "run stage", restarts)
    running = {key: _figures(stage) for key, stage in stages.items() if stage["state"] == "running"}
    for name, meaning in _RUNNING.items():
        values = {key: figures[name] for key, figures in running.items()}
        yield _gauge(f"stage_{name}", f"A running stage. {meaning}", "run stage", values)


def _figures(stage: StageStatus) -> dict[str, float | None]:
    progress = stage["progress"] or {}
    gpu_percent = progress.get("gpu_percent")
    return {
        "progress_ratio": progress["done"] / progress["total"] if progress.get("total") else None,
        "remaining_seconds": progress.get("seconds_left"),
        "checkpoint_age_seconds": stage["checkpoint_age"],
        "silent_seconds": stage["silent_for"] or 0,
        "gpu_use_ratio": None if gpu_percent is None else gpu_percent / 100,
        "loss": progress.get("loss"),
        "tokens_per_second": progress.get("tokens_per_second"),
        "gpu_memory_bytes": progress.get("gpu_memory_bytes"),
    }


def _queue(snapshot: dict[str, Any]) -> Iterator[GaugeMetricFamily]:
    yield _gauge("queue_timestamp_seconds", "When the queue was read.", "", {(): snapshot["at"]})
    jobs: Counter[tuple[str, ...]] = Counter()
    gpus: Counter[tuple[str, ...]] = Counter()
    waits = {(kind,): 0 for kind in snapshot["longest_waits"]}
    for job in snapshot["jobs"]:
        key = (job["user"], ",".join(job["partitions"]), job["state"])
        jobs[key] += job["tasks"]
        gpus[key] += job["tasks"] * job["gpus"]
        if job["wait"]:
            waits[job["wait"],] = max(waits[job["wait"],], job["waited"])
    yield _gauge("queue_jobs", "Jobs, with each task of an array.", "user partition state", jobs)
    yield _gauge("queue_gpus", "The GPUs that jobs hold or ask for.", "user partition state", gpus)
    yield _gauge("queue_longest_wait_seconds", "The longest wait of each kind.", "kind", waits)
    for resource in RESOURCES:
        counts = {
            (partition["name"], state): partition[resource][state]
            for partition in snapshot["partitions"]
            for state in ("free", "used", "unavailable")
        }
        yield _gauge(f"partition_{resource}", "Free, used and unavailable.", "partition state", counts)
        usable = {(partition["name"],): partition[resource]["usable"] for partition in snapshot["partitions"]}
        yield _gauge(f"partition_usable_{resource}", "What new jobs can have.", "partition", usable)
    nodes = {(node["name"], node["state"], node["reason"] or ""): 1 for node in snapshot["unavailable_nodes"]}
    yield _gauge("node_unavailable", "1 for a node that takes no jobs.", "node state reason", nodes)


def _usage(accounting: dict[str, Any]) -> Iterator[GaugeMetricFamily]:
    for name in ("gpu", "idle_gpu", "cpu"):
        hours = {(user["name"],): user[f"{name}_hours"] for user in accounting["users"]}
        seconds = {user: None if amount is None else amount * 3600 for user, amount in hours.items()}
        yield _gauge(f"usage_{name}_seconds", "From accounting, over the last day.", "user", seconds)


def _gauge(name: str, meaning: str, labels: str, values: Mapping[Any, float | None]) -> GaugeMetricFamily:
    gauge = GaugeMetricFamily(f"sarto_{name}", meaning, labels=labels.split())
    for key, value in values.items():
        if value is not None:
            gauge.add_metric([one_line(label) for label in key], value)
    return gauge
