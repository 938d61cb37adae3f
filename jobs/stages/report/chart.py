"""A task's models side by side, with their intervals."""

from sarto.jobs.reporting.chapter import Chart
from sarto.jobs.reporting.charts import BLUE, ORANGE, chart_of, new_figure
from sarto.jobs.reporting.table import METRIC_NAMES
from sarto.jobs.tasks.scored_split import ScoredSplit


def score_chart(split: ScoredSplit) -> Chart:
    metric, models = split.task["metric"], split.scored
    with new_figure(0.7 + 0.3 * len(models)) as figure:
        axes = figure.subplots()
        for y, model in enumerate(models):
            scores = split.of(model)[metric]
            band = [100 * end for end in scores["interval"]]
            axes.plot(band, [y, y], color=BLUE, alpha=0.3, linewidth=5, solid_capstyle="butt")
            seeds = [100 * run["scores"][split.split][metric] for run in model["runs"]]
            if len(seeds) > 1:
                axes.plot(seeds, [y] * len(seeds), "|", color=BLUE, markersize=11)
            axes.plot(100 * scores["mean"], y, "o", color=BLUE, markersize=6)
            if model["name"] == split.task["baseline"]:
                axes.axvline(100 * scores["mean"], color=ORANGE, linestyle="--", linewidth=1)
        axes.set_yticks(range(len(models)), [split.name_cell(model).text for model in models])
        axes.set(ylim=(len(models) - 0.4, -0.6), xlabel=f"{METRIC_NAMES[metric]} on {split.split}")
        axes.grid(axis="y", visible=False)
        caption = "Dots are means, ticks are seeds, and bands are 95% intervals."
        if any(model["name"] == split.task["baseline"] for model in models):
            caption += f" The dashed line is {split.task['baseline']}."
        return chart_of(figure, caption)
