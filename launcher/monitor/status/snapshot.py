"""Runs as they stand now, as JSON: what `status`, the progress bars and the dashboard all show."""

import time
from collections.abc import Mapping, Sequence
from typing import Literal, TypedDict, cast

from sarto.configs.records import find_note, find_record
from sarto.jobs.runtime.final_metrics import FINAL, SeedSpread, spread_over_seeds
from sarto.jobs.runtime.job import Job, jobs_of
from sarto.jobs.runtime.monitor import PROGRESS, Progress
from sarto.jobs.store.run import Run
from sarto.jobs.store.stage import Stage
from sarto.launcher.backends.backend import Activity
from sarto.launcher.backends.backends import ids_of, survey
from sarto.launcher.monitor.status.causes import find_cause, own_failure

State = Literal["running", "waiting", "unknown", "failed", "stopped", "blocked", "done"]
UNDER_WAY: tuple[State, ...] = ("running", "waiting", "unknown")
SILENT_AFTER = 600
"""Seconds without news after which a running stage is flagged, or half the site's `stall_timeout` if less."""


class StageStatus(TypedDict, total=False):
    """docs/monitoring.md describes the keys. A whole one has them all."""

    name: str
    kind: str
    key: str
    state: State
    slurm_state: str | None
    job_id: str | None
    why: str | None
    advice: str | None
    expected_start: int | None
    progress: Progress | None
    checkpoint_age: int | None
    silent_for: int | None
    last_restart: str | None
    seconds: float | None
    metrics: dict[str, float | None] | None
    restarts: int


class ScriptStatus(TypedDict):
    """Over the seeds that have finished."""

    seeds: int
    metrics: dict[str, SeedSpread]


class Status(TypedDict):
    name: str
    folder: str
    state: State
    note: str | None
    stages: list[StageStatus]
    scripts: dict[str, ScriptStatus]


def take_status(runs: Sequence[Run]) -> list[Status]:
    """With one query to Slurm for all the runs, and none where all are finished."""
    before = [Run(run.folder, run.store) for run in runs]
    unfinished = [(run, stage) for run in before for stage in run.stages if not run.output(stage)]
    jobs = {job for run, stage in unfinished for job in _last_jobs(jobs_of(run.store, stage))}
    jobs.update(job for run in before for job in _superseded_jobs(run))
    activities, note = survey(jobs)
    # The store is read again after Slurm, or a job that ended in between would seem to have made nothing.
    after = [Run(run.folder, run.store) for run in runs] if unfinished else before
    return [_run_status(run, activities, note) for run in after]


def _superseded_jobs(run: Run) -> list[Job]:
    """Those of the run's earlier recipes that have nothing to do for this one."""
    wanted = {stage.entry for stage in run.stages}
    dropped = (stage for old in run.history() for stage in old.stages if stage.entry not in wanted)
    unmade = (stage for stage in dropped if not run.store.folder(stage).exists())
    jobs = dict.fromkeys(job for stage in unmade for job in _last_jobs(jobs_of(run.store, stage)))
    return [job for job in jobs if wanted.isdisjoint(stage.entry for stage in job.stages)]


def _last_jobs(jobs: Sequence[Job]) -> Sequence[Job]:
    with_array = len(jobs) > 1 and jobs[-2].orders.shape.workers and not jobs[-1].orders.shape.workers
    return jobs[-2 if with_array else -1 :]


def _run_status(run: Run, activities: Mapping[Job, Activity], note: str | None) -> Status:
    stages: dict[str, StageStatus] = {}
    for stage in run.stages:
        stages[stage.name] = _stage_status(run, stage, activities, stages)
    states = {stage["state"] for stage in stages.values()}
    by_weight: tuple[State, ...] = (*UNDER_WAY, "failed")
    state: State = next((s for s in by_weight if s in states), "done" if states == {"done"} else "stopped")
    if run.cancelled.exists() and state in ("running", "waiting"):
        state = "stopped"  # What still runs was spared for another run, or is saving.
    if ids := [i for job in _superseded_jobs(run) if job in activities for i in activities[job].ids]:
        note = f"An earlier recipe of this run still has jobs. If no run needs them: scancel {' '.join(ids)}"
    seeds: dict[str, list[dict[str, float | None]]] = {}
    for stage in run.stages:
        if metrics := stages[stage.name]["metrics"]:
            seeds.setdefault(stage.labels["script"], []).append(metrics)
    scripts = {
        name: ScriptStatus(seeds=len(own), metrics=spread_over_seeds(own)) for name, own in seeds.items()
    }
    return Status(
        name=run.name,
        folder=str(run.folder),
        state=state,
        note=note,
        stages=list(stages.values()),
        scripts=scripts,
    )


def _stage_status(
    run: Run, stage: Stage, activities: Mapping[Job, Activity], earlier: Mapping[str, StageStatus]
) -> StageStatus:
    status = cast(StageStatus, dict.fromkeys(StageStatus.__annotations__))
    status |= {"name": stage.name, "kind": stage.kind, "key": stage.key, "restarts": 0}
    jobs = _last_jobs(jobs_of(run.store, stage))
    if jobs:
        status |= _restarts(jobs[-1]) | {"job_id": next(iter(ids_of(jobs[-1])), None)}
    if run.output(stage):
        manifest = run.store.manifest(stage.entry)
        if "script" in stage.labels and (result := find_record(run.record(stage) / FINAL)):
            status["metrics"] = result["metrics"]
        return status | {"state": "done", "seconds": manifest.get("seconds") if manifest else None}
    progress: Progress = find_note(run.store.scratch(stage) / PROGRESS) or Progress()
    shown = {k: v for k, v in progress.items() if k not in ("format", "at", "saved_at")}
    status["progress"] = cast(Progress, shown) or None
    status["checkpoint_age"] = round(time.time() - progress["saved_at"]) if "saved_at" in progress else None
    if any(job not in activities for job in jobs):
        return status | {"state": "unknown", "why": "Slurm could not be asked"}
    awaited = [name for name in stage.inputs.values() if earlier[name]["state"] != "done"]
    if (job := next((job for job in jobs if activities[job].live), None)) and not own_failure(stage, jobs):
        return status | _live(job, activities[job], awaited, progress)
    status["slurm_state"] = activities[jobs[-1]].state if jobs else None
    if status["slurm_state"] == "COMPLETED" and _may_be_hidden(run, stage, jobs[-1]):
        return status | {"state": "running", "why": "its files are not yet visible here"}
    cause = find_cause(stage, jobs, status["slurm_state"]) if jobs else None
    if broken := [name for name in awaited if earlier[name]["state"] == "failed"]:
        return status | {"state": "blocked", "why": f"{broken[0]} failed"}
    if cause:
        return status | {"state": cause.state, "why": cause.text, "advice": cause.advice or None}
    if blocked := [name for name in awaited if earlier[name]["state"] == "blocked"]:
        return status | {"state": "blocked", "why": earlier[blocked[0]]["why"]}
    if run.store.folder(stage).exists():
        why = "its files are incomplete or out of date"
        return status | {"state": "stopped", "why": why, "advice": "Run again to redo it."}
    why = "cancelled" if status["slurm_state"] == "CANCELLED" else "not made yet"
    return status | {"state": "stopped", "why": why}


def _may_be_hidden(run: Run, stage: Stage, job: Job) -> bool:
    """NFS goes on denying a name that was asked for too early, for up to a minute."""
    written = max((log.stat().st_mtime for log in job.folder.glob("*.out")), default=0)
    return not run.store.folder(stage).exists() and time.time() - written < 120


def _restarts(job: Job) -> StageStatus:
    attempts = [] if job.orders.shape.workers else job.attempts()
    verdicts = [attempt.verdict() for attempt in attempts]
    again = [v.cause if v else "its node was lost" for v in verdicts[:-1]]
    again += [v.cause for v in verdicts[-1:] if v and v.action == "again"]
    return {"restarts": max(0, len(attempts) - 1), "last_restart": again[-1] if again else None}


def _live(job: Job, now: Activity, awaited: Sequence[str], progress: Progress) -> StageStatus:
    status: StageStatus = {"slurm_state": now.state, "job_id": next(iter(now.ids), None)}
    if job.cancelled.exists():
        return status | {"state": "running", "why": "cancelled, and saving"}
    if awaited:
        names = list(dict.fromkeys("/".join(name.split("/")[:2]) for name in awaited))
        more = f" and {len(names) - 1} more" if names[1:] else ""
        return status | {"state": "waiting", "why": f"needs {names[0]}{more}"}
    if now.waiting:
        return status | {"state": "waiting", "why": now.waiting, "expected_start": now.start}
    starts = [task["started"] for attempt in job.attempts()[-1:] for task in attempt.tasks()]
    news = [progress.get("at", 0), now.start or 0, *starts]
    if len(job.stages) > 1 and (not progress or progress["at"] < max(starts, default=0)):
        return status | {"state": "waiting", "why": "not yet started by its job"}
    silence = time.time() - max(news) if any(news) else 0
    silent = silence > min(SILENT_AFTER, job.orders.stall_timeout / 2)
    return status | {"state": "running", "silent_for": round(silence) if silent else None}
