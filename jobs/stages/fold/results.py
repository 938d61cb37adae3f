"""One task's part of `cross_validation` in `results.json`."""

from pathlib import Path
from statistics import fmean, stdev

from sarto.corpus.labelled.folder import TaskData, open_task
from sarto.jobs.models.folder import read_model_info
from sarto.jobs.stages.fold.report import FoldedResult
from sarto.jobs.stages.fold.splits import HELD_OUT, OUT_OF_FOLD, held_out_by
from sarto.jobs.stages.report.rows import model_rows
from sarto.jobs.store.run import Run
from sarto.jobs.tasks.kinds import TASK_KINDS
from sarto.jobs.tasks.predictions import answers_of, gold_of, read_probabilities, read_scores
from sarto.jobs.tasks.records import Metric


def folded_results(run: Run, task: str) -> list[FoldedResult]:
    recipe, results = run.recipe(), []
    metric = TASK_KINDS[recipe.tasks[task].kind].leading(recipe.report.metric)
    folders = {stage.name: run.store.folder(stage) for stage in run.stages}
    for row in model_rows(run, recipe, task):
        seeds = [folders[seed["stage"]] for seed in row["runs"]]
        if not row["complete"] or OUT_OF_FOLD not in read_scores(seeds[0]):
            continue
        whole = open_task(folders[f"task/{task}"])
        scores = [read_scores(seed)[OUT_OF_FOLD][metric] for seed in seeds]
        count = row["settings"].get("folds", 0)
        folds = [open_task(folders[f"fold/{task}/{number}of{count}"]) for number in range(1, count + 1)]
        by_fold = [fmean(_held_out_score(whole, fold, seed, metric) for seed in seeds) for fold in folds]
        results.append(
            FoldedResult(
                name=row["name"],
                metric=metric,
                score=fmean(scores),
                sd=stdev(scores) if len(scores) > 1 else None,
                folds=by_fold,
                picked=row.get("picked_out_of_fold", []),
            )
        )
    return results


def _held_out_score(whole: TaskData, fold: TaskData, model: Path, metric: Metric) -> float:
    """With the folded model's thresholds, as its score on all of train is. A fold's own model has none."""
    probabilities = read_probabilities(model, OUT_OF_FOLD)[held_out_by(whole, fold)]
    answers = answers_of(fold, HELD_OUT, probabilities, read_model_info(model).thresholds)
    return TASK_KINDS[fold.kind].score(fold.labels, gold_of(fold, HELD_OUT), answers)[metric]
