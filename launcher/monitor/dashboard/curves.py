"""A run's curves so far, drawn as in its report."""

import json
import threading
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from sarto.jobs.reporting import charts
from sarto.jobs.reporting.charts import Chart
from sarto.jobs.runtime.curves import read_curves
from sarto.launcher.workspace.runs import Run

# matplotlib's style is global to the process.
_matplotlib = threading.Lock()


class _Source(NamedTuple):
    """A stage's curves in one state, so that a chart is drawn again only when it has changed."""

    record: Path
    size: int
    modified: int


def draw_curves(run: Run, sweeps: Mapping[str, Mapping[str, Any]]) -> tuple[list[Chart], list[str]]:
    """Charts, and why any are missing."""
    drawn, problems = [], []
    for name, draw in _charts(run, sweeps):
        try:
            with _matplotlib:
                drawn.append(draw())
        except (OSError, ValueError) as error:
            problems.append(f"The curves of {name} cannot be read: {error}")
    return drawn, problems


def _charts(run: Run, sweeps: Mapping[str, Mapping[str, Any]]) -> Iterator[tuple[str, Callable[[], Chart]]]:
    tasks: dict[str, dict[str, tuple[_Source, ...]]] = {}
    for stage in run.stages:
        if stage.kind not in ("pretrain", "trial") or not (source := _source(run.record(stage))):
            continue
        if stage.kind == "pretrain":
            yield stage.name, partial(_pretraining, stage.labels["encoder"], source)
        else:
            models = tasks.setdefault(stage.labels["task"], {})
            model = "/".join(stage.labels[label] for label in ("group", "encoder") if label in stage.labels)
            models[model] = (*models.get(model, ()), source)
    for name, sweep in sweeps.items():
        if any(trial["curve"] for trial in sweep["trials"]):
            yield name, partial(_sweep, name, json.dumps(sweep))
    for task, models in tasks.items():
        yield task, partial(_finetuning, task, tuple(models.items()))


def _source(record: Path) -> _Source | None:
    try:
        facts = (record / "curves.jsonl").stat()
    except FileNotFoundError:
        return None
    return _Source(record, facts.st_size, facts.st_mtime_ns) if facts.st_size else None


@lru_cache(maxsize=64)
def _pretraining(encoder: str, source: _Source) -> Chart:
    return charts.pretraining_chart(encoder, read_curves(source.record))


@lru_cache(maxsize=64)
def _finetuning(task: str, models: tuple[tuple[str, tuple[_Source, ...]], ...]) -> Chart:
    return charts.finetuning_chart(
        task, {name: [read_curves(s.record) for s in seeds] for name, seeds in models}
    )


@lru_cache(maxsize=64)
def _sweep(name: str, sweep: str) -> Chart:
    return charts.sweep_chart(name, json.loads(sweep))
