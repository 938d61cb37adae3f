"""One task's part of `results.json`: every model's scores over its seeds, with intervals and comparisons."""

from collections.abc import Sequence
from pathlib import Path
from statistics import fmean, stdev

import numpy as np

from sarto.configs.row_names import row_names
from sarto.configs.schema.recipe import Recipe
from sarto.configs.schema.training import Training
from sarto.corpus.labelled.folder import TaskData, open_task
from sarto.jobs.models.folder import read_model_info
from sarto.jobs.stages.report.bases import base_of
from sarto.jobs.stages.report.rows import model_rows
from sarto.jobs.store.run import Run
from sarto.jobs.tasks.intervals import Bootstrap
from sarto.jobs.tasks.kinds import TASK_KINDS
from sarto.jobs.tasks.predictions import answers_of, gold_of, read_probabilities, read_scores, scores_of
from sarto.jobs.tasks.records import (
    PARTS,
    Against,
    Majority,
    Metric,
    ModelResult,
    OverSeeds,
    Peaks,
    Scores,
    TaskResult,
)
from sarto.jobs.tasks.tallies import Resamplable


def task_results(run: Run, recipe: Recipe, name: str, folder: Path) -> TaskResult:
    task, models = open_task(folder), model_rows(run, recipe, name)
    scored = [split for split in task.predicted if task.splits[split]["labelled"]]
    chosen = [
        row.printed for row in map(row_names(recipe).__getitem__, recipe.report.baselines) if row.task == name
    ]
    baseline = next(iter(chosen + [model["name"] for model in models if model["model"] == "linear"]), None)
    for model in models:
        if base := base_of(model, models, recipe):
            model["base"] = base
    if finished := [model for model in models if model["runs"]]:
        folders = {stage.name: run.store.folder(stage) for stage in run.stages}
        for split in scored:
            _add_scores(task, split, finished, folders, baseline)
    return {
        "kind": task.kind,
        "labels": task.labels,
        "metric": TASK_KINDS[task.kind].leading(recipe.report.metric),
        "splits": {
            split: {"rows": counts["rows"], "labelled": counts["labelled"], "seen_in_train": counts["seen"]}
            for split, counts in task.splits.items()
        },
        "warnings": task.warnings,
        "baseline": baseline,
        "majority": _majority(task, scored),
        "models": models,
        "peaks": _peaks(run, name),
    }


def _peaks(run: Run, task: str) -> dict[str, Peaks]:
    """By group. Each fold's model counts by itself."""
    peaks: dict[str, Peaks] = {}
    for stage, folder in run.outputs("trial"):
        info = read_model_info(folder)
        epochs = Training.model_validate(info.settings).epochs
        if stage.labels["task"] == task and info.best_epoch and epochs > 1:
            group = peaks.setdefault(stage.labels["group"], Peaks(models=0, at_last_epoch=0))
            group["models"] += 1
            group["at_last_epoch"] += info.best_epoch == epochs
    return peaks


def _majority(task: TaskData, splits: list[str]) -> Majority | None:
    """What always answering with train's commonest label scores."""
    kind, scores = TASK_KINDS[task.kind], {}
    if (label := kind.majority(gold_of(task, "train"))) is None:
        return None
    for split in splits:
        found = kind.tally(task.labels, gold_of(task, split), [label] * task.splits[split]["rows"]).figures()
        scores[split] = {metric: float(found[metric]) for metric in kind.metrics}
    return {"label": label, "scores": scores}


def tallies_of(task: TaskData, split: str, model: Path) -> Resamplable:
    """A finished model's answers on a labelled split, to `resample`."""
    answers = answers_of(task, split, read_probabilities(model, split), read_model_info(model).thresholds)
    return TASK_KINDS[task.kind].tally(task.labels, gold_of(task, split), answers)


def _stored_scores(task: TaskData, split: str, model: Path) -> Scores:
    """An earlier release stored fewer of them."""
    scores = read_scores(model)[split]
    if scores.keys() >= set(TASK_KINDS[task.kind].metrics):
        return scores
    return scores_of(task, split, answers_of(task, split, read_probabilities(model, split)))


def _add_scores(
    task: TaskData, split: str, models: list[ModelResult], folders: dict[str, Path], baseline: str | None
) -> None:
    kind = TASK_KINDS[task.kind]
    summaries: dict[str, OverSeeds] = {}
    tallies: dict[str, list[Resamplable]] = {}
    for model in models:
        seeds = []
        for seed in model["runs"]:
            seeds.append(_stored_scores(task, split, folders[seed["stage"]]))
            seed["scores"][split] = _headline(seeds[-1], kind.metrics)
            tallies.setdefault(model["name"], []).append(tallies_of(task, split, folders[seed["stage"]]))
        summaries[model["name"]] = model["scores"][split] = _over_seeds(seeds, kind.metrics)
    bootstrap = Bootstrap(tallies, kind.metrics)
    for model in models:
        name = model["name"]
        others: dict[Against, str | None] = {
            "versus_baseline": baseline,
            "versus_base": model["base"]["model"] if "base" in model else None,
        }
        for metric in kind.metrics:
            means = {other: summary[metric]["mean"] for other, summary in summaries.items()}
            own = summaries[name][metric]
            own["interval"] = bootstrap.interval(name, metric, means[name])
            for key, other in others.items():
                if other and other in means and other != name:
                    own[key] = bootstrap.difference(name, other, metric, means[name] - means[other])


def _headline(scores: Scores, metrics: Sequence[Metric]) -> Scores:
    kept = Scores()
    for metric in metrics:
        kept[metric] = scores[metric]
    if unseen := scores.get("unseen"):
        kept["unseen"] = _headline(unseen, metrics)
    return kept


def _over_seeds(seeds: list[Scores], metrics: Sequence[Metric]) -> OverSeeds:
    summary, unseen = _spreads(seeds, metrics), [scores for seed in seeds if (scores := seed["unseen"])]
    summary["unseen"] = _spreads(unseen, metrics) if unseen else None
    for same in zip(*(seed.get("classes", ()) for seed in seeds), strict=True):
        means = same[0].copy()
        for part in PARTS:
            means[part] = fmean(one[part] for one in same)
        summary.setdefault("classes", []).append(means)
    if "confusion" in seeds[0]:
        summary["confusion"] = np.sum([seed["confusion"] for seed in seeds], axis=0).tolist()
    return summary


def _spreads(seeds: list[Scores], metrics: Sequence[Metric]) -> OverSeeds:
    summary = OverSeeds(rows=seeds[0]["rows"])
    for metric in metrics:
        values = [seed[metric] for seed in seeds]
        summary[metric] = {"mean": fmean(values), "sd": stdev(values) if len(values) > 1 else None}
    return summary
