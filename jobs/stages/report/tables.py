"""The tables of one scored split that every kind of task has."""

from sarto.jobs.reporting.table import METRIC_NAMES, Cell, Table, between, count, percent, spread
from sarto.jobs.tasks.kinds import TASK_KINDS
from sarto.jobs.tasks.records import Metric
from sarto.jobs.tasks.scored_split import ScoredSplit, full_name


def overview(split: ScoredSplit) -> list[Table]:
    own = TASK_KINDS[split.task["kind"]].tables(split)
    return [table for table in (_scores(split), _unseen(split), _comparison(split), *own) if table.rows]


def _metrics(split: ScoredSplit) -> list[Metric]:
    """The task's own comes first."""
    return list(dict.fromkeys([split.task["metric"], *TASK_KINDS[split.task["kind"]].shown]))[:3]


def _scores(split: ScoredSplit) -> Table:
    first, *others = _metrics(split)
    rows = []
    if majority := split.task["majority"]:
        figures = [spread(majority["scores"][split.split][metric], None) for metric in _metrics(split)]
        rows.append([Cell("majority class"), count(None), figures[0], between(None), *figures[1:]])
    for model in split.task["models"]:
        seeds = count(None if model["model"] == "ensemble" else len(model["runs"]))
        if not model["runs"]:
            blank = [count(None), between(None), *[count(None)] * len(others)]
            rows.append([Cell(full_name(model)), seeds, *blank])
            continue
        scores = split.of(model)
        lead = spread(scores[first]["mean"], scores[first]["sd"], strong=model is split.best)
        rest = [spread(scores[metric]["mean"], scores[metric]["sd"]) for metric in others]
        rows.append([split.name_cell(model), seeds, lead, between(scores[first]["interval"]), *rest])
    header = ["Model", "Seeds", METRIC_NAMES[first], "95% CI", *(METRIC_NAMES[m] for m in others)]
    notes = ["Mean ± standard deviation over seeds. The interval resamples rows and seeds."]
    total = split.task["splits"][split.split]["rows"]
    unit = TASK_KINDS[split.task["kind"]].nouns[1]
    return split.table("scores", f"{total:,} {unit}", header, rows, notes + split.notes(split.scored))


def _unseen(split: ScoredSplit) -> Table:
    metrics, models, rows, title = _metrics(split)[:2], [], [], ""
    for model in split.scored:
        if unseen := split.of(model)["unseen"]:
            pairs = [scores[metric] for metric in metrics for scores in (split.of(model), unseen)]
            models.append(model)
            rows.append([split.name_cell(model), *(spread(pair["mean"], pair["sd"]) for pair in pairs)])
            title = f"all rows, and the {unseen['rows']:,} whose text is not in train"
    header = ["Model", *(METRIC_NAMES[metric] + part for metric in metrics for part in ("", ", unseen"))]
    return split.table("unseen", title, header, rows, split.notes(models))


def _comparison(split: ScoredSplit) -> Table:
    metric = split.task["metric"]
    models = [model for model in split.scored if "versus_baseline" in split.of(model)[metric]]
    rows = []
    for model in models:
        versus = split.of(model)[metric]["versus_baseline"]
        low, high = versus["interval"]
        verdict = "better" if low > 0 else "worse" if high < 0 else "not clear"
        difference = percent(versus["difference"], "+z.2f")
        rows.append([split.name_cell(model), difference, between((low, high), signed=True), Cell(verdict)])
    baseline = next((full_name(m) for m in split.scored if m["name"] == split.task["baseline"]), None)
    notes = ["A paired bootstrap. A difference is not clear while its interval holds zero."]
    if any(len(model["runs"]) == 1 and model["model"] in ("transformer", "fusion") for model in models):
        notes.append("With one seed, the interval says nothing of how far another seed would move it.")
    header = ["Model", "Difference", "95% CI", "Verdict"]
    title = f"{METRIC_NAMES[metric]} against {baseline}"
    return split.table("comparison", title, header, rows, notes + split.notes(models))
