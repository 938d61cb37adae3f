"""One task's part of `results.json`: every model's scores over its seeds, with intervals and comparisons."""

from collections.abc import Sequence
from pathlib import Path
from statistics import fmean, stdev

import numpy as np

from sarto.configs.schema.recipe import Finetune, Recipe
from sarto.configs.schema.training import Training
from sarto.corpus.labelled.folder import TaskData, open_task
from sarto.jobs.models.folder import read_model_info
from sarto.jobs.store.run import Run
from sarto.jobs.store.stage import Stage
from sarto.jobs.sweep.ledger import SEARCH_FILE, best, read_ledger
from sarto.jobs.tasks.kinds import TASK_KINDS
from sarto.jobs.tasks.predictions import answers_of, gold_of, read_probabilities, read_scores
from sarto.jobs.tasks.records import (
    PARTS,
    Majority,
    Metric,
    ModelResult,
    OverSeeds,
    Scores,
    SeedResult,
    TaskResult,
)
from sarto.jobs.tasks.scored_split import MARKS
from sarto.jobs.tasks.tallies import Resamplable, interval, resample


def task_results(run: Run, recipe: Recipe, name: str, folder: Path) -> TaskResult:
    task, models = open_task(folder), _rows(run, recipe, name)
    scored = [split for split in task.predicted if task.splits[split]["labelled"]]
    # The first row of the chosen group, or else the linear model.
    chosen = [model for model in models if model.get("group") in recipe.report.baselines]
    baseline = next((m["name"] for m in chosen + [m for m in models if m["model"] == "linear"]), None)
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
    }


def _rows(run: Run, recipe: Recipe, task: str) -> list[ModelResult]:
    """Each is a group's seeds on one encoder, or an ensemble, as yet unscored. Linear models come first."""
    groups = [(name, group) for name, group in recipe.finetune.items() if group.task == task]
    groups.sort(key=lambda item: item[1].model != "linear")
    rows = [row for name, group in groups for row in _group_rows(run, name, group)]
    ensembles = [s for s in run.of_kind("ensemble") if s.labels["task"] == task]
    return rows + [_ensemble_row(run, recipe, stage, rows) for stage in ensembles]


def _group_rows(run: Run, name: str, group: Finetune) -> list[ModelResult]:
    stages = [s for s in run.of_kind("trial", "linear") if s.labels["group"] == name]
    if group.search:
        folder = run.output(next(s for s in run.of_kind("search") if s.labels["group"] == name))
        winner = best(read_ledger(folder / SEARCH_FILE)) if folder else None
        encoder = None if winner is None or winner.encoder is None else group.encoders[winner.encoder]
        return [_group_row(run, name, name, group, encoder, stages)]
    if len(group.encoders) < 2:
        return [_group_row(run, name, name, group, next(iter(group.encoders), None), stages)]
    return [
        _group_row(run, f"{name}/{e}", name, group, e, [s for s in stages if s.labels["encoder"] == e])
        for e in group.encoders
    ]


def _group_row(
    run: Run, title: str, name: str, group: Finetune, encoder: str | None, stages: list[Stage]
) -> ModelResult:
    infos = [(stage, read_model_info(folder)) for stage in stages if (folder := run.output(stage))]
    training = Training.model_validate(infos[0][1].settings) if infos else group.training()
    picked = {"epoch": training.model != "linear" and training.epochs > 1, "settings": bool(group.search)}
    return {
        "name": title,
        "model": training.model,
        "group": name,
        "encoder": encoder,
        "settings": training.model_dump(mode="json", exclude_defaults=True, exclude={"model"}),
        "planned": len(stages),
        "complete": len(infos) == len(stages),
        "picked_on_dev": [choice for choice in MARKS if picked.get(choice)],
        "refit": training.refit,
        "runs": [
            SeedResult(stage=stage.name, seed=stage.labels["seed"], best_epoch=info.best_epoch, scores={})
            for stage, info in infos
        ],
        "scores": {},
    }


def _ensemble_row(run: Run, recipe: Recipe, stage: Stage, groups: list[ModelResult]) -> ModelResult:
    name, folder = stage.labels["ensemble"], run.output(stage)
    ensemble = recipe.ensembles[name]
    members = [stage.inputs[f"member.{i}"] for i in range(len(stage.inputs) - 1)]
    weights = [m.weight for m in read_model_info(folder).members] if folder else [None] * len(members)
    # What its members took from dev is in its own score too.
    sources = [row for row in groups if row["group"] in ensemble.members]
    picked = {choice for source in sources for choice in source["picked_on_dev"]}
    picked |= {"members"} if ensemble.method == "greedy" else set()
    return {
        "name": f"{name} ({ensemble.method})",
        "model": "ensemble",
        "ensemble": name,
        "settings": ensemble.model_dump(mode="json", exclude_none=True, exclude={"members"}),
        "members": [{"stage": m, "weight": weight} for m, weight in zip(members, weights, strict=True)],
        "planned": 1,
        "complete": folder is not None,
        "picked_on_dev": [choice for choice in MARKS if choice in picked],
        "refit": any(source["refit"] for source in sources),
        "runs": [SeedResult(stage=stage.name, seed=None, best_epoch=None, scores={})] if folder else [],
        "scores": {},
    }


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


def _add_scores(
    task: TaskData, split: str, models: list[ModelResult], folders: dict[str, Path], baseline: str | None
) -> None:
    kind = TASK_KINDS[task.kind]
    summaries: dict[str, OverSeeds] = {}
    tallies: dict[str, list[Resamplable]] = {}
    for model in models:
        seeds = []
        for seed in model["runs"]:
            seeds.append(read_scores(folders[seed["stage"]])[split])
            seed["scores"][split] = _headline(seeds[-1], kind.metrics)
            tallies.setdefault(model["name"], []).append(tallies_of(task, split, folders[seed["stage"]]))
        summaries[model["name"]] = model["scores"][split] = _over_seeds(seeds, kind.metrics)
    resampled = resample(tallies, kind.metrics)
    for name, summary in summaries.items():
        for i, metric in enumerate(kind.metrics):
            summary[metric]["interval"] = interval(resampled[name][:, i])
            if baseline and baseline in summaries and name != baseline:
                summary[metric]["versus_baseline"] = {
                    "difference": summary[metric]["mean"] - summaries[baseline][metric]["mean"],
                    "interval": interval(resampled[name][:, i] - resampled[baseline][:, i]),
                }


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
