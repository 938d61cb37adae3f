"""Runs as they stand now, as JSON: what `status`, the progress bars and the dashboard all show."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Literal, TypedDict, cast

from sarto.configs.records import find_note, find_record
from sarto.jobs.runtime.final_metrics import FINAL, SeedSpread, spread_over_seeds
from sarto.jobs.runtime.job import Job, jobs_of
from sarto.jobs.runtime.monitor import PROGRESS, Progress
from sarto.jobs.store.manifest import Manifest
from sarto.jobs.store.run import Run
from sarto.jobs.store.stage import Stage
from sarto.jobs.store.store import Store
from sarto.launcher.backends.backend import Activity
from sarto.launcher.backends.backends import survey
from sarto.launcher.monitor.status.causes import RESUME, find_cause, own_failure, recorded_end
from sarto.launcher.monitor.status.history import JobHistory
from sarto.launcher.monitor.status.sweeps import SweepStatus, read_sweep

State = Literal["running", "waiting", "unknown", "failed", "stopped", "blocked", "done"]
UNDER_WAY: tuple[State, ...] = ("running", "waiting", "unknown")
SILENT_AFTER = 600
"""Seconds without news after which a running stage is flagged, or half the site's `stall_timeout` if less."""
_MOMENTARY = ("phase", "tokens_per_second", "seconds_left", "gpu_percent", "gpu_memory_bytes")
"""The figures of a stage's progress that hold only while the process that wrote them runs."""
_ENDED = Activity()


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
    sweep: SweepStatus | None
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
    advice: str | None
    stages: list[StageStatus]
    scripts: dict[str, ScriptStatus]


def take_status(runs: Sequence[Run]) -> list[Status]:
    """With one query to Slurm for all the runs, and none where all are finished."""
    before = _read_afresh(runs)
    unfinished = [(run, stage) for run in before for stage in run.stages if not run.is_finished(stage)]
    claims = {
        (run.store.path, stage.entry): _last_jobs(jobs_of(run.store, stage)) for run, stage in unfinished
    }
    jobs = {job for own in claims.values() for job in own}
    jobs.update(job for run in before for job in _superseded_jobs(run))
    activities, note = survey(jobs)
    # The store is read again after Slurm, or a job that ended in between would seem to have made nothing.
    after = _read_afresh(runs, before) if unfinished else before
    history = cache(JobHistory)

    def histories(run: Run, stage: Stage) -> list[JobHistory]:
        known = claims.get((run.store.path, stage.entry))
        return [history(job) for job in (_last_jobs(jobs_of(run.store, stage)) if known is None else known)]

    return [_run_status(_Reading(run, activities, histories), note) for run in after]


@dataclass(frozen=True)
class _StoreAtOneMoment(Store):
    """Reads each manifest once, however many stages and runs ask for it."""

    known: dict[str, Manifest | None] = field(default_factory=dict, compare=False)

    def manifest(self, entry: str) -> Manifest | None:
        if entry not in self.known:
            self.known[entry] = super().manifest(entry)
        return self.known[entry]


def _read_afresh(runs: Sequence[Run], earlier: Sequence[Run] = ()) -> list[Run]:
    """The manifests of the stages that had finished `earlier` are not read again."""
    stores = {run.store.path: _StoreAtOneMoment(run.store.path) for run in runs}
    for run in earlier:
        finished = (stage.entry for stage in run.stages if run.is_finished(stage))
        stores[run.store.path].known.update({entry: run.store.manifest(entry) for entry in finished})
    return [Run(run.folder, stores[run.store.path]) for run in runs]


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


class _Reading:
    """One run's stages in order, since a stage's state depends on those that it reads."""

    def __init__(
        self,
        run: Run,
        activities: Mapping[Job, Activity],
        histories: Callable[[Run, Stage], list[JobHistory]],
    ) -> None:
        self.run, self.activities = run, activities
        self.stages: dict[str, StageStatus] = {}
        self.abandoned: set[str] = set()
        """The stages that no job is going to finish."""
        for stage in run.stages:
            self.stages[stage.name] = self._stage(stage, histories(run, stage))

    def _stage(self, stage: Stage, jobs: Sequence[JobHistory]) -> StageStatus:
        run, status = self.run, cast(StageStatus, dict.fromkeys(StageStatus.__annotations__))
        status |= {"name": stage.name, "kind": stage.kind, "key": stage.key, "restarts": 0}
        if jobs:
            status |= _restarts(jobs[-1]) | {"job_id": next(iter(jobs[-1].ids), None)}
        if run.is_finished(stage):
            manifest = run.store.manifest(stage.entry)
            if "script" in stage.labels and (result := find_record(run.record(stage) / FINAL)):
                status["metrics"] = result["metrics"]
            seconds = manifest.get("seconds") if manifest else None
            if manifest and "reused" in manifest:
                status["why"] = "reused from an identical stage"
            return status | {"state": "done", "seconds": seconds, "sweep": read_sweep(run, stage, "running")}
        progress: Progress = find_note(run.store.scratch(stage) / PROGRESS) or Progress()
        live = next((job for job in jobs if self.activities.get(job.job, _ENDED).live), None)
        at_work = live is not None and _is_from_this_start(progress, live, self.activities[live.job])
        status |= self._state(stage, jobs, live, progress, at_work)
        state = status["state"]
        # While the job of a failed stage lives, it may yet be requeued and try the stage again.
        if state == "blocked" or (state not in UNDER_WAY and not live):
            self.abandoned.add(stage.name)
        trials = "interrupted" if state not in UNDER_WAY else "waiting" if live and not at_work else state
        status["sweep"] = sweep = read_sweep(run, stage, trials)
        hidden = ("format", "at", "saved_at", *(_MOMENTARY if live and not at_work else ()))
        shown = {key: value for key, value in progress.items() if key not in hidden}
        if shown and sweep:
            shown["trials"] = sweep["trials"]
        status["progress"] = cast(Progress, shown) or None
        if "saved_at" in progress:
            status["checkpoint_age"] = round(time.time() - progress["saved_at"])
        return status

    def _state(
        self,
        stage: Stage,
        jobs: Sequence[JobHistory],
        live: JobHistory | None,
        progress: Progress,
        at_work: bool,
    ) -> StageStatus:
        awaited = [name for name in stage.inputs.values() if self.stages[name]["state"] != "done"]
        lacking = next((name for name in awaited if name in self.abandoned), None)
        retried = any(job.verdict and job.verdict.action == "again" for job in jobs)
        failed = not retried and own_failure(stage, jobs)
        if any(job.job not in self.activities for job in jobs):
            if failed or recorded_end(stage, jobs):
                return self._ended(stage, jobs, awaited, None)
            return (
                self._blocked(lacking) if lacking else {"state": "unknown", "why": "Slurm could not be asked"}
            )
        if live and not failed:
            now = self.activities[live.job]
            status: StageStatus = {"slurm_state": now.state, "job_id": next(iter(now.ids), None)}
            if live.cancelled:
                return status | {"state": "running", "why": "cancelled, and saving"}
            if lacking and not at_work:
                return status | self._blocked(lacking)
            if awaited and not at_work:
                names = list(dict.fromkeys("/".join(name.split("/")[:2]) for name in awaited))
                more = f" and {len(names) - 1} more" if names[1:] else ""
                return status | {"state": "waiting", "why": f"needs {names[0]}{more}"}
            return status | _live(live, now, progress, at_work)
        slurm_state = self.activities[jobs[-1].job].state if jobs else None
        return self._ended(stage, jobs, awaited, slurm_state) | {"slurm_state": slurm_state}

    def _ended(
        self, stage: Stage, jobs: Sequence[JobHistory], awaited: Sequence[str], slurm_state: str | None
    ) -> StageStatus:
        published = self.run.store.folder(stage).exists()
        # NFS goes on denying a name that was asked for too early, for up to a minute.
        if slurm_state == "COMPLETED" and not published and _is_recent(jobs[-1]):
            return {"state": "running", "why": "its files are not yet visible here"}
        if broken := [name for name in awaited if self.stages[name]["state"] == "failed"]:
            return self._blocked(broken[0])
        if jobs and (cause := find_cause(stage, jobs, slurm_state)):
            return {"state": cause.state, "why": cause.text, "advice": cause.advice or None}
        if blocked := [name for name in awaited if self.stages[name]["state"] == "blocked"]:
            return self._blocked(blocked[0])
        if published:
            return {"state": "stopped", "why": "its files are incomplete or out of date", "advice": RESUME}
        unstarted = jobs and jobs[-1].ids and not jobs[-1].attempts
        why = "its job left the queue without starting" if unstarted else "it has not run yet"
        return {
            "state": "stopped",
            "why": "cancelled" if slurm_state == "CANCELLED" else why,
            "advice": RESUME,
        }

    def _blocked(self, name: str) -> StageStatus:
        by = self.stages[name]
        reasons = {"blocked": by["why"], "failed": f"{name} failed"}
        return {"state": "blocked", "why": reasons.get(by["state"], f"{name} was stopped")}


def _run_status(reading: _Reading, note: str | None) -> Status:
    run, stages, activities = reading.run, reading.stages, reading.activities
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
        advice=_advice(state, list(stages.values())),
        stages=list(stages.values()),
        scripts=scripts,
    )


def _advice(state: State, stages: Sequence[StageStatus]) -> str | None:
    """What the user has to do, beyond what each failed stage says."""
    stopped = [stage for stage in stages if stage["state"] == "stopped"]
    if special := next((stage for stage in stopped if stage["advice"] not in (None, RESUME)), None):
        return f"{special['name']}: {special['why']}. {special['advice']}"
    if stopped and state in UNDER_WAY:
        return (
            f"This run cannot finish: {stopped[0]['name']} has no job ({stopped[0]['why']}). "
            "Run the same `sarto run` command to submit what is missing."
        )
    return RESUME if state == "stopped" else None


def _is_recent(job: JobHistory) -> bool:
    return time.time() - max(job.logs.values(), default=0) < 120


def _restarts(job: JobHistory) -> StageStatus:
    verdicts = [] if job.is_array else job.verdicts
    # Slurm 24.11 starts a job that was once preempted again after it has finished. That restarts no work.
    done = [number for number, v in enumerate(verdicts, 1) if v and v.action == "done"]
    verdicts = verdicts[: min(done, default=None)]
    again = [v.cause if v else "its node was lost" for v in verdicts[:-1]]
    again += [v.cause for v in verdicts[-1:] if v and v.action == "again"]
    return {"restarts": max(0, len(verdicts) - 1), "last_restart": again[-1] if again else None}


def _is_from_this_start(progress: Progress, job: JobHistory, now: Activity) -> bool:
    """A stage's progress outlives the start that wrote it."""
    if now.waiting or not progress or not job.task_starts:
        return False
    if job.is_array:  # Its workers start and end one by one.
        return progress["at"] >= min(job.task_starts)
    return job.verdict is None and progress["at"] >= max(min(job.task_starts), now.start or 0)


def _live(job: JobHistory, now: Activity, progress: Progress, at_work: bool) -> StageStatus:
    if now.waiting:
        return {"state": "waiting", "why": now.waiting, "expected_start": now.start}
    ending = now.state == "COMPLETING" or (job.verdict and job.verdict.action in ("failed", "stopped"))
    if len(job.job.orders.steps) > 1 and not at_work and not (ending and progress):
        return {"state": "waiting", "why": "not yet started by its job"}
    why = None if at_work or not progress else "ending" if ending else "restarting"
    news = max(progress.get("at", 0), now.start or 0, *job.task_starts)
    silence = time.time() - news if news else 0
    silent = silence > min(SILENT_AFTER, job.job.orders.stall_timeout / 2)
    return {"state": "running", "why": why, "silent_for": round(silence) if silent else None}
