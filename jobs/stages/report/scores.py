"""Each task's models in the report."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

from sarto.configs.task_kinds import METRICS
from sarto.jobs.reporting.chapter import Block, Chapter, Chart, Fold, LiveChart, Paragraph, Part
from sarto.jobs.reporting.table import NOTHING, Cell, Table, between, score, setting, spread
from sarto.jobs.runtime.curves import CURVES, read_curves
from sarto.jobs.stages.kept_step.curve import by_pretraining_steps
from sarto.jobs.stages.report.answers import task_answers
from sarto.jobs.stages.report.tables import overview
from sarto.jobs.store.run import Run
from sarto.jobs.tasks.kinds import TASK_KINDS
from sarto.jobs.tasks.records import TaskResult, predictions_file
from sarto.jobs.tasks.scored_split import ScoredSplit, dev_notes, full_name


class TaskChapter(Chapter[TaskResult]):
    key = "tasks"

    def gather(self, run: Run) -> dict[str, TaskResult]:
        from sarto.jobs.stages.report.results import task_results

        tasks = {stage.labels["task"]: folder for stage, folder in run.outputs("task")}
        return {name: task_results(run, run.recipe(), name, folder) for name, folder in tasks.items()}

    def brief(self, records: Mapping[str, TaskResult]) -> Iterable[Table | Paragraph]:
        for name, task in records.items():
            yield from (Paragraph(f"{name}: {warning}", warning=True) for warning in task["warnings"])
            for split in _scored_splits(name, task):
                yield from overview(split)

    def parts(self, run: Run, records: Mapping[str, TaskResult]) -> list[Part]:
        return [Part(f"Task {name}", list(_task(run, name, task))) for name, task in records.items()]

    def answers(self, records: Mapping[str, TaskResult]) -> Iterator[Paragraph]:
        for name, task in records.items():
            if splits := _scored_splits(name, task):
                yield from task_answers(splits)

    def summary(self, records: Mapping[str, TaskResult]) -> list[Table]:
        return [summary_table(records)]

    def live_charts(self, run: Run) -> Iterator[LiveChart]:
        for task, models in _with_curves(run).items():
            files = tuple(record / CURVES for records in models.values() for record in records)
            yield LiveChart(task, files, partial(_curves_chart, run, task, models))


def _with_curves(run: Run) -> dict[str, dict[str, list[Path]]]:
    """The record folders of the trials that have begun, by task and then by group and encoder."""
    tasks: dict[str, dict[str, list[Path]]] = {}
    folds = {stage.name for stage in run.of_kind("fold")}
    for stage in run.of_kind("trial"):
        if (run.record(stage) / CURVES).exists():
            group, encoder = stage.labels["group"], stage.labels["encoder"]
            model = f"{group}/{encoder}" + " (held-out folds)" * (stage.inputs.get("task") in folds)
            tasks.setdefault(stage.labels["task"], {}).setdefault(model, []).append(run.record(stage))
    return tasks


def _curves_chart(run: Run, task: str, models: Mapping[str, Sequence[Path]]) -> Chart:
    from sarto.jobs.reporting.charts import finetuning_chart

    recipe, curves = run.recipe(), {name: list(map(read_curves, seeds)) for name, seeds in models.items()}
    return finetuning_chart(task, curves, TASK_KINDS[recipe.tasks[task].kind].leading(recipe.report.metric))


def summary_table(records: Mapping[str, TaskResult]) -> Table:
    """The model is the best on dev, also in a row for test: picking by test would spoil that score."""
    rows, shown = [], []
    for name, task in records.items():
        splits, metric = _scored_splits(name, task), task["metric"]
        if not splits or not (model := splits[0].best):
            continue
        shown.append(model)
        floor = next((m for m in task["models"] if m["model"] == "linear" and m["complete"]), None)
        for split in splits:
            own, unseen = split.of(model)[metric], split.of(model)["unseen"]
            rows.append(
                [
                    *(Cell(name), Cell(split.split), split.name_cell(model), Cell(METRICS[metric].title)),
                    spread(own["mean"], own["sd"], metric=metric),
                    between(own["interval"], metric=metric),
                    score(metric, unseen[metric]["mean"] if unseen else None),
                    score(metric, split.of(floor)[metric]["mean"] if floor else None),
                ]
            )
    header = ["Task", "Split", "Model", "Metric", "Score", "95% CI", "Unseen", "Linear"]
    notes = [
        "Unseen is the score without the rows whose text is also in train, if there are any.",
        "Linear is the linear model's score on all rows.",
        *dev_notes(shown),
    ]
    return Table(
        "summary", "Each task's best model on dev", header, rows, notes, text_columns=4, printed=False
    )


def _task(run: Run, name: str, task: TaskResult) -> Iterator[Block]:
    from sarto.jobs.reporting.charts import score_chart, steps_chart
    from sarto.jobs.stages.report.errors import error_blocks

    kind, stages = TASK_KINDS[task["kind"]], {stage.name: stage for stage in run.stages}
    sizes = ", ".join(
        f"{split} {counts['rows']:,}" + ("" if counts["labelled"] else " (no labels)")
        for split, counts in task["splits"].items()
    )
    labels = f"{len(task['labels']):,} {kind.nouns[0]}. " if task["labels"] else ""
    yield Paragraph(f"{labels}{kind.nouns[1].capitalize()}: {sizes}.")
    yield from (Paragraph(warning, warning=True) for warning in task["warnings"])
    for split in _scored_splits(name, task):
        scores, *others = overview(split)
        yield scores
        if split.scored:
            yield score_chart(split)
        if lines := by_pretraining_steps(run, split):
            yield steps_chart(split, lines)
        yield from others
        for model in split.scored:
            first = model["runs"][0]["stage"]
            charts = kind.charts(first, predictions_file(run.store.folder(stages[first]), split.split))
            if blocks := [*charts, *kind.details(split, model)]:
                yield Fold(f"{full_name(model)} on {split.split}: details", blocks, model is split.best)
    yield from error_blocks(run, name, task)
    if models := _with_curves(run).get(name):
        yield _curves_chart(run, name, models)
    yield _models_table(name, task)


def _scored_splits(name: str, task: TaskResult) -> list[ScoredSplit]:
    labelled = [split for split, size in task["splits"].items() if split != "train" and size["labelled"]]
    return [ScoredSplit(name, task, split) for split in labelled if task["models"]]


def _models_table(name: str, task: TaskResult) -> Table:
    """What each row of the other tables is."""
    rows = []
    for model in task["models"]:
        if model["model"] == "ensemble":
            kept = [m for m in model["members"] if m["weight"] != 0]
            about = ", ".join(
                m["stage"] + (f" ×{m['weight']:.3g}" if (m["weight"] or 1) != 1 else "") for m in kept
            )
        else:
            about = ", ".join(f"{key}: {setting(value)}" for key, value in model["settings"].items())
        cells = [full_name(model), model["model"], model.get("encoder") or NOTHING, about or "defaults"]
        rows.append([Cell(text) for text in cells])
    header = ["Model", "Kind", "Encoder", "Settings or members"]
    return Table(f"models.{name}", f"{name}: the models", header, rows, text_columns=4, printed=False)
