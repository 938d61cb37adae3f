"""One task's part of `results.json`: every model's scores over its seeds, with intervals and comparisons."""

from collections import Counter
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

import numpy as np

from sarto.configs.schema.recipe import Recipe
from sarto.corpus.labelled.folder import TaskData, open_task
from sarto.jobs.stages.report.rows import Row, rows_of
from sarto.jobs.store.run import Run
from sarto.jobs.tasks.metrics import default_metric
from sarto.jobs.tasks.predictions import (
    answers_of,
    gold_of,
    predicted_splits,
    read_probabilities,
    read_scores,
)
from sarto.jobs.tasks.tallies import Tallies, figures, tally
from sarto.jobs.tasks.uncertainty import interval, resample

_F1 = ("weighted_f1", "macro_f1", "micro_f1", "accuracy")
_METRICS = {
    "classification": _F1,
    "ner": (*_F1, "micro_precision", "micro_recall", "macro_precision", "macro_recall"),
}


def task_results(run: Run, recipe: Recipe, name: str, folder: Path) -> dict[str, Any]:
    task, rows = open_task(folder), rows_of(run, recipe, name)
    splits = {
        split: {"rows": counts["rows"], "labelled": counts["labelled"], "seen_in_train": counts["seen"]}
        for split, counts in task.counts.items()
    }
    scored = [split for split in predicted_splits(task) if task.labelled(split)]
    baseline = _baseline(rows, recipe)
    finished = [row for row in rows if row.folders]
    summaries = {split: _summarise(task, split, finished, baseline) for split in scored if finished}
    models = []
    for row in rows:
        runs = [
            {**facts, "scores": {split: _headline(read_scores(model)[split]) for split in scored}}
            for facts, model in zip(row.facts["runs"], row.folders, strict=True)
        ]
        scores = {split: summaries[split][row.facts["name"]] for split in scored if runs}
        models.append({**row.facts, "runs": runs, "scores": scores})
    return {
        "kind": task.kind,
        "labels": list(task.labels),
        "metric": recipe.report.metric or default_metric(task.kind),
        "splits": splits,
        "warnings": list(task.warnings),
        "baseline": baseline,
        "majority": None if task.kind == "ner" else _majority(task, scored),
        "models": models,
    }


def _baseline(rows: list[Row], recipe: Recipe) -> str | None:
    """The first row of the chosen group, or else the linear model."""
    chosen = [row for row in rows if row.facts.get("group") in recipe.report.baselines]
    linear = [row for row in rows if row.facts["model"] == "linear"]
    return next((row.facts["name"] for row in chosen + linear), None)


def _majority(task: TaskData, splits: list[str]) -> dict[str, Any]:
    """What always answering with train's commonest label scores."""
    label = Counter(gold_of(task, "train")).most_common(1)[0][0]
    scores = {}
    for split in splits:
        found = figures(_tally(task, split, [label] * task.table(split).num_rows).total())
        scores[split] = {metric: float(found[metric]) for metric in _F1}
    return {"label": label, "scores": scores}


def _tally(task: TaskData, split: str, answers: list[Any]) -> Tallies:
    return tally(task.kind, task.labels, gold_of(task, split), answers)


def _headline(scores: dict[str, Any]) -> dict[str, Any]:
    unseen = scores.get("unseen")
    return {m: scores[m] for m in _METRICS["ner"] if m in scores} | (
        {"unseen": _headline(unseen)} if unseen else {}
    )


def _summarise(task: TaskData, split: str, rows: list[Row], baseline: str | None) -> dict[str, Any]:
    metrics = _METRICS[task.kind]
    folders = {row.facts["name"]: row.folders for row in rows}
    tallies = {
        name: [_tally(task, split, answers_of(task, split, read_probabilities(m, split))) for m in models]
        for name, models in folders.items()
    }
    resampled = resample(tallies, metrics)
    summaries = {
        name: _over_seeds([read_scores(model)[split] for model in models], metrics)
        for name, models in folders.items()
    }
    for name, summary in summaries.items():
        for i, metric in enumerate(metrics):
            summary[metric]["interval"] = interval(resampled[name][:, i])
            if baseline and baseline in summaries and name != baseline:
                summary[metric]["versus_baseline"] = {
                    "difference": summary[metric]["mean"] - summaries[baseline][metric]["mean"],
                    "interval": interval(resampled[name][:, i] - resampled[baseline][:, i]),
                }
    return summaries


def _over_seeds(seeds: list[dict[str, Any]], metrics: tuple[str, ...]) -> dict[str, Any]:
    def spreads(scores: list[dict[str, Any]]) -> dict[str, Any]:
        return {"rows": scores[0]["rows"], **{m: _spread([seed[m] for seed in scores]) for m in metrics}}

    summary = spreads(seeds)
    summary["unseen"] = spreads([seed["unseen"] for seed in seeds]) if seeds[0]["unseen"] else None
    summary["classes"] = [
        {**same[0], **{key: fmean(one[key] for one in same) for key in ("precision", "recall", "f1")}}
        for same in zip(*(seed["classes"] for seed in seeds), strict=True)
    ]
    if "confusion" in seeds[0]:
        summary["confusion"] = np.sum([seed["confusion"] for seed in seeds], axis=0).tolist()
    return summary


def _spread(values: list[float]) -> dict[str, float | None]:
    return {"mean": fmean(values), "sd": stdev(values) if len(values) > 1 else None}
