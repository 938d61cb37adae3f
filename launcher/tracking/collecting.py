"""What a run's stages have written so far, as runs for a tracker."""

import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from sarto.configs.records import find_record, read_content, write_record
from sarto.configs.task_kinds import METRICS, SHARE
from sarto.jobs.reporting.table import Table
from sarto.jobs.runtime.curves import CURVES, read_curves
from sarto.jobs.runtime.final_metrics import FINAL
from sarto.jobs.stages.kinds import resource_class
from sarto.jobs.stages.search.report import TrialRecord, sweeps_so_far
from sarto.jobs.store.run import RESULTS, Run
from sarto.jobs.store.stage import Stage, digest_of
from sarto.launcher.monitor.status.snapshot import UNDER_WAY, State, take_status
from sarto.launcher.report.gather import Results, chapters_of
from sarto.launcher.tracking.tracker import CurvePoint, TrackedRun, TrackedState

TOKEN = "tracked.json"

_RESULT_FILES = ("corpus.json", "terms.json", "new_terms.json", "tokens.json", "pretrain.json", "scores.json")
_STAGE_STATES: Mapping[State, TrackedState] = {**dict.fromkeys(UNDER_WAY, "running"), "failed": "failed"}
_TRIAL_STATES: Mapping[str, TrackedState] = {"finished": "done", "stopped": "stopped", "failed": "failed"}


def collect(run: Run) -> list[TrackedRun]:
    """One for each stage that a job has begun, and for each trial of a sweep. A shared stage comes once."""
    found: dict[str, TrackedRun] = {}
    for status in take_status(run.variants() or [run]):
        one = Run(Path(status["folder"]), run.store)
        sweeps = sweeps_so_far(one)
        for stage, now in zip(one.stages, status["stages"], strict=True):
            # Its folder is missing before it begins, and moves as it is published.
            with suppress(FileNotFoundError):
                if resource_class(stage):
                    tracked = _of_stage(one, stage, now["state"])
                    trials = sweeps[stage.name]["trials"] if stage.name in sweeps else []
                    for each in (tracked, *(_of_trial(stage, tracked, trial) for trial in trials)):
                        found.setdefault(each.id, each)
    return list(found.values())


def _of_stage(run: Run, stage: Stage, state: State) -> TrackedRun:
    record, output = run.record(stage), run.output(stage)
    identity = digest_of([stage.entry, _token(record)])
    settings = {key: value for key, value in stage.settings.items() if key != "code"}  # Every file's digest.
    results: dict[str, float] = {}
    started, ended = time.time(), None
    if output and (manifest := run.store.manifest(stage.entry)):
        started, ended = manifest["published"] - manifest["seconds"], manifest["published"]
        results = _numbers({"compute": {key: dict(manifest)[key] for key in ("seconds", "cpus", "gpus")}})
        files = (output / name for name in _RESULT_FILES)
        results |= _numbers({file.stem: read_content(file) for file in files if file.exists()})
        if final := find_record(record / FINAL):
            results |= _numbers({"final": final["metrics"]})
            settings |= {key: final[key] for key in ("params", "git_commit")}
        if stage == run.stages[-1] and (reported := find_record(run.folder / RESULTS)):
            settings = run.plan["recipe"]
            results |= _table_figures(reported)
    return TrackedRun(
        id=identity,
        name=f"{run.name}: {stage.name}",
        group=run.plan["recipe"]["name"],
        kind=stage.kind,
        state="done" if output else _STAGE_STATES.get(state, "stopped"),
        started=started,
        ended=ended,
        settings=dict(_leaves(settings, ".")),
        curves=[replace(point, figures=_unsigned(stage, point.figures)) for point in _curves(record)],
        results=results,
    )


def _of_trial(stage: Stage, sweep: TrackedRun, trial: TrialRecord) -> TrackedRun:
    points = [CurvePoint(n, _unsigned(stage, _numbers(point))) for n, point in enumerate(trial["curve"], 1)]
    ended = _TRIAL_STATES.get(trial["state"])
    return replace(
        sweep,
        id=digest_of([sweep.id, trial["number"]]),
        name=f"{sweep.name}/trial-{trial['number']}",
        state=ended or sweep.state,
        settings=dict(_leaves({**trial["settings"], "encoder": trial["encoder"]}, ".")),
        curves=points,
        results=_unsigned(stage, _numbers({"best_score": trial["score"]})) if ended else {},
    )


def _unsigned(stage: Stage, figures: Mapping[str, float]) -> dict[str, float]:
    """Training maximises its `score`, so it stores an error such as MAE as a negative one."""
    measure = METRICS.get(stage.settings.get("training", {}).get("metric"), SHARE)
    return {name: measure.gain(v) if name.endswith("score") else v for name, v in figures.items()}


def _token(record: Path) -> str:
    """It tells one computation of a stage from another: `record` outlives a requeue, but not `--redo`."""
    if not (found := find_record(record / TOKEN)):
        record.mkdir(exist_ok=True)
        write_record(record / TOKEN, found := {"token": uuid.uuid4().hex})
    return found["token"]


def _curves(record: Path) -> Iterator[CurvePoint]:
    for file in sorted(record.rglob(CURVES)):
        prefix = "".join(f"{part}/" for part in file.parent.relative_to(record).parts)
        for point in read_curves(file.parent):
            figures = {prefix + name: value for name, value in _numbers(point).items() if name != "step"}
            yield CurvePoint(round(point["step"]), figures)


def _table_figures(results: Results) -> dict[str, float]:
    """The tables that `sarto report` prints, as `table/row/column`."""
    figures: dict[str, object] = {}
    blocks = (block for chapter, records in chapters_of(results) for block in chapter.brief(records))
    for table in (block for block in blocks if isinstance(block, Table)):
        for row in table.rows:
            words = [str(cell.values.get("", cell.text)) for cell in row[: table.text_columns]]
            for header, cell in list(zip(table.header, row, strict=True))[table.text_columns :]:
                name = "/".join([table.name, *filter(None, words), header])
                figures |= {f"{name} {part}".strip(): value for part, value in cell.values.items()}
    return _numbers(figures)


def _numbers(values: Mapping[str, object]) -> dict[str, float]:
    leaves = _leaves(values, "/")
    return {name: v for name, v in leaves if isinstance(v, int | float) and not isinstance(v, bool)}


def _leaves(values: Mapping[str, object], joint: str) -> Iterator[tuple[str, object]]:
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from ((f"{key}{joint}{name}", leaf) for name, leaf in _leaves(value, joint))
        elif value is not None:
            yield key, value
