"""A stage's logs, across all its jobs and restarts."""

import os
import re
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from sarto.configs.errors import InputError
from sarto.jobs.runtime.job import jobs_of
from sarto.jobs.store.run import Run
from sarto.jobs.store.stage import Stage
from sarto.launcher.monitor.status.snapshot import UNDER_WAY, take_status
from sarto.launcher.terminal import plain, say

_SECONDS_BETWEEN_QUERIES = 5
TAIL_LINES = 200
_TAIL_BYTES = 1 << 16


def telling_stage(run: Run) -> Stage:
    """The one that a user most likely asks about: failed, else running, else the last that has a log."""
    states = {stage["name"]: stage["state"] for stage in take_status([run])[0]["stages"]}
    likely = [stage for state in ("failed", "running") for stage in run.stages if states[stage.name] == state]
    logged = [stage for stage in reversed(run.stages[:-1]) if log_files(run, stage)]
    waiting = [stage for stage in run.stages if states[stage.name] == "waiting"]
    return (likely or logged or waiting or run.stages[-1:])[0]


def log_files(run: Run, stage: Stage, rank: int | None = None, trial: str | None = None) -> dict[str, Path]:
    """In order, under titles that stay the same when a stage is published and its own logs move."""
    record = Run(run.folder, run.store).record(stage)
    own = record / (f"{trial}.log" if trial else "trial.log")
    if trial or (rank is None and own.exists()):
        return {f"{stage.name} {trial or ''}".strip(): own} if own.exists() else {}
    files, has_rank = {}, not rank
    for job in jobs_of(run.store, stage):
        for path in sorted(job.folder.glob("*.out"), key=lambda p: (p.stat().st_mtime, "batch" in p.name)):
            # Submitit's names: JOB_TASK_log.out, where an array's JOB ends with its worker's number.
            numbers = [int(number) for number in re.findall(r"\d+", path.name)]
            task = numbers[1] if len(numbers) > 1 else None
            if task is None or task == (rank or 0):
                files[f"{job.folder.name}/{path.name}"] = path
                has_rank |= task == rank
    return files if has_rank else {}


def print_logs(run: Run, stages: Sequence[Stage], rank: int | None, trial: str | None, follow: bool) -> None:
    """With `follow`, until none of the stages is queued or running."""
    offsets: dict[str, int] = {}
    names, shown, asked, over = {stage.name for stage in stages}, None, 0.0, not follow
    while True:
        files = {
            title: path for stage in stages for title, path in log_files(run, stage, rank, trial).items()
        }
        for title, path in files.items():
            for line in _new_lines(path, offsets, title, over):
                if title != shown:
                    say(f"==> {(shown := title)} <==", "dim")
                print(plain(line), flush=follow)
        if over:
            break
        time.sleep(0.5)
        if time.monotonic() - asked > _SECONDS_BETWEEN_QUERIES:
            asked, now = time.monotonic(), take_status([run])[0]["stages"]
            over = not any(s["state"] in UNDER_WAY for s in now if s["name"] in names)
    if not files and (trial or rank):
        raise InputError(
            f"{stages[0].name} has no log for {trial or f'rank {rank}'}. See `sarto status {run.name}`."
        )
    if not files:
        say(f"{stages[0].name} has no log: no job has worked on it.")


def _new_lines(path: Path, offsets: dict[str, int], title: str, last: bool) -> list[str]:
    try:
        with path.open("rb") as file:
            file.seek(offsets.get(title, 0))
            content = file.read()
    except FileNotFoundError:  # It is being published, and is found in its new place next time.
        return []
    content = content if last else content[: content.rfind(b"\n") + 1]
    offsets[title] = offsets.get(title, 0) + len(content)
    return [line.decode(errors="replace") for line in content.splitlines()]


def read_tails(files: Mapping[str, Path]) -> dict[str, list[str]]:
    """The last lines of each log, by its title. Earlier logs are left out once there are lines enough."""
    tails: dict[str, list[str]] = {}
    for title, path in reversed(list(files.items())):
        if sum(map(len, tails.values())) >= TAIL_LINES:
            break
        with suppress(FileNotFoundError):  # It is being published, and is found in its new place next time.
            if lines := _last_lines(path):
                tails[title] = lines
    return dict(reversed(tails.items()))


def _last_lines(path: Path) -> list[str]:
    with path.open("rb") as file:
        start = file.seek(max(0, file.seek(0, os.SEEK_END) - _TAIL_BYTES))
        lines = file.read(_TAIL_BYTES).splitlines()
    whole = lines[1:] if start and len(lines) > 1 else lines
    return [line.decode(errors="replace") for line in whole[-TAIL_LINES:]]
