"""The tables of one scored split that every kind of task has."""

from collections.abc import Sequence

from sarto.configs.task_kinds import METRICS
from sarto.jobs.reporting.differences import ONE_SEED, difference_cells
from sarto.jobs.reporting.table import Cell, Table, between, count, spread
from sarto.jobs.tasks.kinds import TASK_KINDS
from sarto.jobs.tasks.records import Metric, ModelResult, OverSeeds
from sarto.jobs.tasks.scored_split import ScoredSplit, full_name, has_one_seed

_DIFFERENCE = ("Difference", "95% CI", "Verdict")


def overview(split: ScoredSplit) -> list[Table]:
    own = TASK_KINDS[split.task["kind"]].tables(split)
    tables = (_scores(split), _bases(split), _comparison(split), _unseen(split), *own)
    return [table for table in tables if table.rows]


def _metrics(split: ScoredSplit) -> list[Metric]:
    """The task's own comes first."""
    shown = TASK_KINDS[split.task["kind"]].shown
    return list(dict.fromkeys([split.task["metric"], *shown]))[: max(3, len(shown))]


def _spread(scores: OverSeeds, metric: Metric, strong: bool = False) -> Cell:
    return spread(scores[metric]["mean"], scores[metric]["sd"], strong, metric)


def _scores(split: ScoredSplit) -> Table:
    first, *others = _metrics(split)
    kind, rows = TASK_KINDS[split.task["kind"]], []
    if majority := split.task["majority"]:
        figures = [spread(majority["scores"][split.split][m], None, metric=m) for m in _metrics(split)]
        rows.append([Cell(kind.floor), count(None), figures[0], between(None), *figures[1:]])
    for model in split.task["models"]:
        seeds = count(None if model["model"] == "ensemble" else len(model["runs"]))
        if not model["runs"]:
            blank = [count(None), between(None), *[count(None)] * len(others)]
            rows.append([Cell(full_name(model)), seeds, *blank])
            continue
        scores = split.of(model)
        lead = _spread(scores, first, strong=model is split.best)
        rest = [_spread(scores, metric) for metric in others]
        rows.append(
            [split.name_cell(model), seeds, lead, between(scores[first]["interval"], metric=first), *rest]
        )
    header = ["Model", "Seeds", METRICS[first].title, "95% CI", *(METRICS[m].title for m in others)]
    notes = ["Mean ± standard deviation over seeds. The interval resamples rows and seeds."]
    total = split.task["splits"][split.split]["rows"]
    unit = kind.nouns[1]
    return split.table("scores", f"{total:,} {unit}", header, rows, notes + split.notes(split.scored))


def _unseen(split: ScoredSplit) -> Table:
    metrics, models, rows, title = _metrics(split)[:2], [], [], ""
    for model in split.scored:
        if unseen := split.of(model)["unseen"]:
            cells = [_spread(scores, metric) for metric in metrics for scores in (split.of(model), unseen)]
            models.append(model)
            rows.append([split.name_cell(model), *cells])
            title = f"all rows, and the {unseen['rows']:,} whose text is not in train"
    header = ["Model", *(METRICS[metric].title + part for metric in metrics for part in ("", ", unseen"))]
    return split.table("unseen", title, header, rows, split.notes(models))


def _bases(split: ScoredSplit) -> Table:
    metric, pairs = split.task["metric"], split.with_bases
    rows = [
        [*map(split.name_cell, pair), *difference_cells(metric, split.of(pair[0])[metric]["versus_base"])]
        for pair in pairs
    ]
    notes = _paired_notes(split, [model for pair in pairs for model in pair])
    notes += [
        f"{model['name']} and {base['name']} also differ in {', '.join(settings)}."
        for model, base in pairs
        if (settings := model["base"]["other_settings"])
    ]
    title = f"{METRICS[metric].title} of each adapted encoder against its base"
    return split.table("adaptation", title, ["Model", "Base", *_DIFFERENCE], rows, notes, text_columns=2)


def _comparison(split: ScoredSplit) -> Table:
    metric = split.task["metric"]
    models = [model for model in split.scored if "versus_baseline" in split.of(model)[metric]]
    rows = [
        [split.name_cell(model), *difference_cells(metric, split.of(model)[metric]["versus_baseline"])]
        for model in models
    ]
    baseline = next((full_name(m) for m in split.scored if m["name"] == split.task["baseline"]), None)
    title = f"{METRICS[metric].title} against {baseline}"
    return split.table("comparison", title, ["Model", *_DIFFERENCE], rows, _paired_notes(split, models))


def _paired_notes(split: ScoredSplit, models: Sequence[ModelResult]) -> list[str]:
    paired = "The intervals are paired. A difference is not clear if its interval includes zero."
    return [paired, *[ONE_SEED] * any(map(has_one_seed, models)), *split.notes(models)]
