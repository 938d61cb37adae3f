"""One task's part of `cross_validation` in `results.json`."""

from statistics import fmean, stdev

from sarto.jobs.models.ensemble import member_folders
from sarto.jobs.stages.fold.report import FoldedResult
from sarto.jobs.stages.fold.splits import HELD_OUT, OUT_OF_FOLD
from sarto.jobs.stages.report.rows import model_rows
from sarto.jobs.store.run import Run
from sarto.jobs.tasks.kinds import TASK_KINDS
from sarto.jobs.tasks.predictions import read_scores


def folded_results(run: Run, task: str) -> list[FoldedResult]:
    recipe, results = run.recipe(), []
    metric = TASK_KINDS[recipe.tasks[task].kind].leading(recipe.report.metric)
    folders = {stage.name: run.store.folder(stage) for stage in run.stages}
    for row in model_rows(run, recipe, task):
        seeds = [folders[seed["stage"]] for seed in row["runs"]]
        if not row["complete"] or OUT_OF_FOLD not in read_scores(seeds[0]):
            continue
        scores = [read_scores(seed)[OUT_OF_FOLD][metric] for seed in seeds]
        by_seed = [
            [read_scores(fold)[HELD_OUT][metric] for fold, _ in member_folders(seed)]
            for seed in (seeds if "group" in row else ())
        ]
        results.append(
            FoldedResult(
                name=row["name"],
                metric=metric,
                score=fmean(scores),
                sd=stdev(scores) if len(scores) > 1 else None,
                folds=list(map(fmean, zip(*by_seed, strict=True))),
                picked=row.get("picked_out_of_fold", []),
            )
        )
    return results
