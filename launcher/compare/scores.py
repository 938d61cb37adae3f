"""Models of several runs, scored on the same resampled rows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, cast

from sarto.configs.task_kinds import METRICS
from sarto.corpus.labelled.folder import TaskData, open_task
from sarto.jobs.stages.report.results import tallies_of
from sarto.jobs.store.run import Run
from sarto.jobs.store.stage import digest_of
from sarto.jobs.tasks.intervals import Bootstrap, widened
from sarto.jobs.tasks.predictions import gold_of, inputs_of
from sarto.jobs.tasks.records import Evidence, Metric, ModelResult, Spread, TaskResult
from sarto.jobs.tasks.tallies import Resamplable
from sarto.launcher.compare.records import ComparedScore, ComparedSplit, Versus
from sarto.launcher.report.gather import Results


@dataclass(frozen=True)
class _Side:
    """One run's results on a task."""

    label: str
    run: Run
    results: TaskResult
    keys: Mapping[str, str]
    """Of its stages, by name."""
    data: TaskData | None
    """None after a purge."""

    def rows(self, split: str) -> str:
        """Equal for runs that were scored on the same rows, whatever they were trained on."""
        if not self.data:
            return self.keys["task"]
        return digest_of([self.data.kind, inputs_of(self.data, split), gold_of(self.data, split)])


@dataclass(eq=False)
class _Row:
    side: _Side
    model: ModelResult
    runs: list[str] = field(default_factory=list)

    @property
    def identity(self) -> str:
        return " ".join(self.side.keys[seed["stage"]] for seed in self.model["runs"])

    def score(self, split: str, metric: Metric) -> Spread:
        return self.model["scores"][split][metric]

    def tallies(self, split: str) -> list[Resamplable] | None:
        run, data = self.side.run, self.side.data
        stages = {stage.name: stage for stage in run.stages}
        folders = [run.output(stages[seed["stage"]]) for seed in self.model["runs"]]
        if not data or None in folders:
            return None
        return [tallies_of(data, split, folder) for folder in folders if folder]


def compare_scores(
    runs: Mapping[str, Run], results: Mapping[str, Results]
) -> tuple[list[ComparedSplit], list[str]]:
    """And warnings."""
    tasks: dict[str, list[_Side]] = {}
    for label, run in runs.items():
        for name, side in _sides(label, run, results[label]):
            tasks.setdefault(name, []).append(side)
    compared, warnings = [], []
    for name, sides in tasks.items():
        splits = (split for side in sides for model in side.results["models"] for split in model["scores"])
        for split in dict.fromkeys(splits):
            alike: dict[str, list[_Side]] = {}
            for side in sides:
                if any(split in model["scores"] for model in side.results["models"]):
                    alike.setdefault(side.rows(split), []).append(side)
            compared += [_compare_split(name, split, group) for group in alike.values()]
            if len(alike) > 1:
                groups = " / ".join(", ".join(side.label for side in group) for group in alike.values())
                warnings.append(
                    f"The {split} rows of {name} differ between runs ({groups}), "
                    "so these scores cannot be compared."
                )
        if len({side.keys["task"] for side in sides}) > 1:
            warnings.append(
                f"The task {name} was read from other files, or with other settings, in some runs."
            )
    for label, run in runs.items():
        if not results[label]["missing"] and not all(map(run.output, run.stages[:-1])):
            warnings.append(f"Some files of {label} are no longer in the store, so intervals may be missing.")
    return compared, warnings


def _sides(label: str, run: Run, results: Results) -> Iterator[tuple[str, _Side]]:
    tasks: Mapping[str, TaskResult] = cast(Mapping[str, Any], results)["tasks"]
    keys = {stage.name: stage.key for stage in run.stages}
    for stage in run.of_kind("task"):
        if (name := stage.labels["task"]) in tasks:
            folder = run.output(stage)
            yield (
                name,
                _Side(
                    label, run, tasks[name], keys | {"task": stage.key}, open_task(folder) if folder else None
                ),
            )


def _compare_split(task: str, split: str, sides: Sequence[_Side]) -> ComparedSplit:
    metric = sides[0].results["metric"]
    by_name: dict[str, dict[str, _Row]] = {}
    for side in sides:
        for model in side.results["models"]:
            if split in model["scores"]:
                row = _Row(side, model)
                by_name.setdefault(model["name"], {}).setdefault(row.identity, row).runs.append(side.label)
    rows = [row for named in by_name.values() for row in named.values()]
    tallies = {row.identity: seeds for row in rows if (seeds := row.tallies(split))}
    bootstrap = Bootstrap(tallies, [metric])
    # A model that the first run lacks is held against that run's best. Test must not pick it.
    firsts = [row for row in rows if sides[0].label in row.runs]
    picking = "dev" if all("dev" in row.model["scores"] for row in firsts) else split
    best = max(firsts, key=lambda row: METRICS[metric].gain(row.score(picking, metric)["mean"]))

    def versus(row: _Row) -> Versus | None:
        first = next(iter(by_name[row.model["name"]].values()))
        other = first if first in firsts else best
        if other is row or not {row.identity, other.identity} <= tallies.keys():
            return None
        difference = row.score(split, metric)["mean"] - other.score(split, metric)["mean"]
        paired = bootstrap.difference(row.identity, other.identity, metric, difference)
        return Versus(run=other.runs[0], model=other.model["name"], **paired)

    def interval(row: _Row) -> list[float]:
        """An earlier release stored a bootstrap's own, also at the edge."""
        score, rows = row.score(split, metric), row.model["scores"][split]["rows"]
        evidence = bootstrap.evidence(row.identity, metric) if row.identity in tallies else Evidence(rows)
        return widened(score["interval"], metric, score["mean"], evidence)

    scores = [
        ComparedScore(
            model=row.model["name"],
            runs=row.runs,
            seeds=len(row.model["runs"]),
            planned=row.model["planned"],
            picked_on_dev=row.model["picked_on_dev"],
            mean=(score := row.score(split, metric))["mean"],
            sd=score["sd"],
            interval=interval(row),
            versus=versus(row),
        )
        for row in rows
    ]
    return ComparedSplit(task=task, split=split, metric=metric, scores=scores)
