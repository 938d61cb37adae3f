"""A comparison as tables and charts, for the terminal and the report alike."""

from collections import Counter
from collections.abc import Iterator, Sequence

from sarto.configs.task_kinds import METRICS
from sarto.jobs.reporting.chapter import Block, Chart, Paragraph, Part
from sarto.jobs.reporting.differences import ONE_SEED, difference_cells
from sarto.jobs.reporting.table import Cell, Table, between, count, number, score, spread
from sarto.jobs.runtime.final_metrics import headline_metrics
from sarto.jobs.tasks.scored_split import MARKS
from sarto.launcher.compare.answers import comparison_answers
from sarto.launcher.compare.records import ComparedScore, ComparedSplit, Comparison, Hours
from sarto.launcher.compare.settings import short_names, written

_MOST_SETTINGS_BESIDE = 3
_LONGEST_VALUE_BESIDE = 40
_MOST_METRICS = 4


def brief(comparison: Comparison) -> list[Table | Paragraph]:
    """The scores and the answers come last, where they stay in view."""
    tables = [_hours(comparison), _losses(comparison), *_scripts(comparison), *_scores(comparison)]
    return [_settings(comparison), *tables, *comparison_answers(comparison), *_warnings(comparison)]


def comparison_parts(comparison: Comparison) -> list[Part]:
    losses: list[Block] = [_losses(comparison), *_loss_charts(comparison)] if comparison["losses"] else []
    return [
        Part("Summary", list(comparison_answers(comparison))),
        Part("What differs", [_settings(comparison), *_warnings(comparison)]),
        Part("Scores", [*_scores(comparison), *_scripts(comparison)]),
        Part("Held-out loss", losses),
        Part("Hours", [_hours(comparison)]),
    ]


def _warnings(comparison: Comparison) -> list[Paragraph]:
    unfinished = ", ".join(run["label"] for run in comparison["runs"] if run["missing"])
    texts = [f"Unfinished, so only in part above: {unfinished}."] if unfinished else []
    return [Paragraph(text, warning=True) for text in (*comparison["warnings"], *texts)]


def _keys(comparison: Comparison) -> list[str]:
    return [key for run in comparison["runs"][:1] for key in run["settings"]]


def _settings(comparison: Comparison) -> Table | Paragraph:
    runs, keys = comparison["runs"], _keys(comparison)
    if not keys:
        return Paragraph("No setting differs between the recipes.")
    grid = [["Run", *keys], *([run["label"], *map(written, run["settings"].values())] for run in runs)]
    if len(keys) > max(len(runs), _MOST_SETTINGS_BESIDE):
        grid[0][0] = "Setting"
        grid = [list(column) for column in zip(*grid, strict=True)]
    rows = [list(map(Cell, row)) for row in grid[1:]]
    return Table("compare.settings", "Settings that differ", grid[0], rows, text_columns=len(grid[0]))


def _beside(comparison: Comparison) -> dict[str, str]:
    """The settings to repeat in every table, with their headers: all, if they are few and short."""
    keys, values = _keys(comparison), (v for run in comparison["runs"] for v in run["settings"].values())
    short = all(len(written(value)) <= _LONGEST_VALUE_BESIDE for value in values)
    return short_names(keys) if short and len(keys) <= _MOST_SETTINGS_BESIDE else {}


def _which(comparison: Comparison, labels: Sequence[str]) -> list[Cell]:
    """The runs, then each setting beside them."""
    runs = [run for run in comparison["runs"] if run["label"] in labels]
    values = ({written(run["settings"][key]) for run in runs} for key in _beside(comparison))
    named = "all" if len(runs) == len(comparison["runs"]) > 1 else ", ".join(labels)
    return [Cell(named), *(Cell(found.pop() if len(found) == 1 else "any") for found in values)]


def _table(
    comparison: Comparison,
    name: str,
    title: str,
    first: Sequence[str],
    figures: Sequence[str],
    rows: Sequence[Sequence[Cell]],
    notes: Sequence[str],
) -> Table:
    words = [*first, "Run", *_beside(comparison).values()]
    return Table(f"compare.{name}", title, [*words, *figures], rows, notes, text_columns=len(words))


def _hours(comparison: Comparison) -> Table:
    def cells(hours: Hours) -> list[Cell]:
        return [number(amount, ",.3f") for amount in (hours["wall"], hours["cpu"], hours["gpu"])]

    rows = [[*_which(comparison, [run["label"]]), *cells(run["hours"])] for run in comparison["runs"]]
    rows.append(
        [Cell("together", strong=True), *(Cell("") for _ in _beside(comparison)), *cells(comparison["hours"])]
    )
    notes = ["Finished stages only. A shared stage counts in each run, and once in the last row."]
    return _table(
        comparison, "hours", "Hours spent", [], ["Job hours", "CPU hours", "GPU hours"], rows, notes
    )


def _losses(comparison: Comparison) -> Table:
    several = any(loss["scale"] > 1 for loss in comparison["losses"])
    rows = [
        [
            Cell(loss["encoder"] + ("" if loss["finished"] else " [unfinished]")),
            *_which(comparison, loss["runs"]),
            *([count(loss["scale"])] if several else []),
            count(loss["curve"][-1]["step"]),
            *(number(loss["curve"][end]["held_out_loss"], ".3f") for end in (0, -1)),
        ]
        for loss in comparison["losses"]
    ]
    figures = [*(["Scale"] if several else []), "Steps", "Loss before", "Loss after"]
    notes = ["Compare only losses on the same scale."] if several else []
    return _table(
        comparison, "losses", "Pretraining, with the loss on held-out text", ["Encoder"], figures, rows, notes
    )


def _loss_charts(comparison: Comparison) -> Iterator[Chart]:
    """One a scale, so that no chart invites a comparison that cannot be made."""
    from sarto.jobs.reporting.charts import held_out_chart

    scales = dict.fromkeys(loss["scale"] for loss in comparison["losses"])
    for scale in scales:
        curves = {}
        for loss in (loss for loss in comparison["losses"] if loss["scale"] == scale):
            runs, *values = (cell.text for cell in _which(comparison, loss["runs"]))
            named = zip(_beside(comparison).values(), values, strict=True)
            settings = "".join(f", {key} {value}" for key, value in named if value != "any")
            points = [
                {"step": point["step"], "held_out_loss": point["held_out_loss"]} for point in loss["curve"]
            ]
            curves[f"{loss['encoder']} ({runs}){settings}"] = points
        yield held_out_chart(f"Loss on held-out text{f', scale {scale}' * (len(scales) > 1)}.", curves)


def _scripts(comparison: Comparison) -> Iterator[Table]:
    def cell(mean: float | None, sd: float | None) -> Cell:
        return Cell(
            number(mean, ".5g").text + ("" if sd is None else f" ±{number(sd, '.2g').text}"),
            {"": mean, "sd": sd},
        )

    for name in dict.fromkeys(script["script"] for script in comparison["scripts"]):
        alike = [script for script in comparison["scripts"] if script["script"] == name]
        metrics = headline_metrics(dict.fromkeys(metric for script in alike for metric in script["metrics"]))
        shown = metrics[:_MOST_METRICS]
        if not shown:
            continue
        rows = [
            [
                *_which(comparison, one["runs"]),
                count(one["seeds"]),
                *(cell(one["metrics"].get(m), one["sd"].get(m)) for m in shown),
            ]
            for one in alike
        ]
        notes = ["A script's metrics have no paired interval, since it reports no rows."]
        notes += [f"The JSON also has: {', '.join(metrics[len(shown) :])}."] * (shown != metrics)
        yield _table(
            comparison, f"script.{name}", f"{name}: its last metrics", [], ["Seeds", *shown], rows, notes
        )


def _scores(comparison: Comparison) -> Iterator[Table]:
    seen: Counter[str] = Counter()
    for split in comparison["splits"]:
        seen[name := f"scores.{split['task']}.{split['split']}"] += 1
        rows = [
            [_model(split, one), *_which(comparison, one["runs"]), *_figures(split, one)]
            for one in split["scores"]
        ]
        figures = [METRICS[split["metric"]].title, "Diff.", "95% CI", "Verdict"]
        title, again = f"{split['task']}, {split['split']}", f".{seen[name]}" * (seen[name] > 1)
        yield _table(comparison, name + again, title, ["Model"], figures, rows, list(_notes(split)))


def _model(split: ComparedSplit, one: ComparedScore) -> Cell:
    marks = "".join(MARKS[choice][0] for choice in one["picked_on_dev"] if split["split"] == "dev")
    partial = f" [{one['seeds']} of {one['planned']} seeds]" if one["seeds"] < one["planned"] else ""
    return Cell(f"{one['model']}{partial} {marks}".strip(), {"": one["model"] + partial})


def _figures(split: ComparedSplit, one: ComparedScore) -> list[Cell]:
    metric, measure = split["metric"], METRICS[split["metric"]]
    gains = [measure.gain(other["mean"]) for other in split["scores"]]
    best = min(gains) < measure.gain(one["mean"]) == max(gains)
    mean = spread(one["mean"], one["sd"], best, metric)
    if not (versus := one["versus"]):
        return [mean, score(metric, None), between(None), Cell("")]
    return [mean, *difference_cells(metric, versus)]


def _notes(split: ComparedSplit) -> Iterator[str]:
    paired = [(one, versus) for one in split["scores"] if (versus := one["versus"])]
    yield "Mean ± standard deviation over seeds."
    if paired:
        first = paired[0][1]["run"]
        yield f"Differences are from the same model in run {first}, by a paired bootstrap of rows and seeds."
    if others := [(one, versus) for one, versus in paired if versus["model"] != one["model"]]:
        names = ", ".join(dict.fromkeys(one["model"] for one, _ in others))
        yield f"That run has no {names}, so its best model on dev stands in: {others[0][1]['model']}."
    if any(one["seeds"] == 1 for one, _ in paired):
        yield ONE_SEED
    picked = [MARKS[c] for c in MARKS if any(c in one["picked_on_dev"] for one in split["scores"])]
    if picked and split["split"] == "dev":
        yield f"Optimistic, because dev also picked: {', '.join(f'{mark} {what}' for mark, what in picked)}."
