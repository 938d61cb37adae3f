"""The report's charts, as SVG. Only names from the recipe are drawn, never a label or a text of the data."""

import base64
import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from sarto.configs.task_kinds import METRICS
from sarto.jobs.reporting.chapter import Chart
from sarto.jobs.stages.search.report import LedgerRecord
from sarto.jobs.tasks.records import ModelResult
from sarto.jobs.tasks.scored_split import ScoredSplit

Points = Sequence[Mapping[str, float]]

BLUE, ORANGE, GREY = "#1f5fa8", "#c2571a", "#98a2ad"
_WIDTH = 8.6
_MOST_POINTS = 300
_MOST_DOTS = 1000
_STYLE = {
    "svg.hashsalt": "sarto",  # The same chart is then the same bytes.
    "svg.fonttype": "none",
    "text.parse_math": False,
    "font.size": 9.5,
    "font.sans-serif": ["Helvetica", "Arial", "DejaVu Sans"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e8ebef",
    "xtick.color": "#4a5561",
    "ytick.color": "#4a5561",
    "legend.frameon": False,
    "lines.linewidth": 1.4,
    "lines.markersize": 4,
    "figure.constrained_layout.use": True,
}


def pretraining_chart(name: str, points: Points) -> Chart:
    with _figure(2.7) as figure:
        axes = figure.subplots()
        axes.plot(*_series(points, "step", "loss"), color=BLUE, label="training")
        if any("held_out_loss" in point for point in points):
            axes.plot(*_series(points, "step", "held_out_loss"), "o--", color=ORANGE, label="held out")
        _label(axes, "Step", "Loss")
        axes.legend()
        return _chart(figure, f"{name}: masked-language-model loss.")


def held_out_chart(caption: str, curves: Mapping[str, Points]) -> Chart:
    with _figure(3 + 0.2 * (len(curves) // 2)) as figure:
        axes = figure.subplots()
        for number, (name, points) in enumerate(curves.items()):
            style = ("o-", "s--", "^:")[number // 10 % 3]
            axes.plot(*_series(points, "step", "held_out_loss"), style, color=f"C{number}", label=name)
        _label(axes, "Step", "Held-out loss")
        figure.legend(loc="outside lower center", ncols=2)
        return _chart(figure, caption)


def finetuning_chart(task: str, curves: Mapping[str, Sequence[Points]], metric: str) -> Chart:
    """`curves` holds each model's points, seed by seed."""
    measure = METRICS[metric]
    with _figure(2.9 + 0.2 * (len(curves) // 4)) as figure:
        left, right = figure.subplots(1, 2)
        for number, (name, seeds) in enumerate(curves.items()):
            dashes = ("-", "--", ":")[number // 10 % 3]
            style: dict[str, Any] = {"color": f"C{number}", "alpha": 0.8, "linestyle": dashes}
            for seed, points in enumerate(seeds):
                left.plot(*_series(points, "step", "loss", most=60), linewidth=1, **style)
                epochs, scores = _series(points, "epoch", f"dev_{metric}")
                right.plot(epochs, measure.scale * scores, marker="o", label=None if seed else name, **style)
        _label(left, "Step", "Training loss")
        _label(right, "Epoch", f"{measure.title} on dev")
        figure.legend(loc="outside lower center", ncols=4)
        return _chart(figure, f"{task}: fine-tuning, one line a seed.")


def sweep_chart(name: str, sweep: LedgerRecord, metric: str) -> Chart:
    measure = METRICS[metric]
    return trials_chart(name, sweep, measure.gain(measure.scale), "Epoch", f"{measure.title} on dev")


def trials_chart(name: str, sweep: LedgerRecord, scale: float, x: str, y: str) -> Chart:
    with _figure(2.7) as figure:
        axes = figure.subplots()
        for trial in sweep["trials"]:
            epochs, scores = _series(trial["curve"], "epoch", "score")
            won = trial["number"] == sweep["winner"]
            colour = ORANGE if won else BLUE if trial["state"] == "finished" else GREY
            axes.plot(epochs, scale * scores, "o-", color=colour, alpha=1 if won else 0.6, zorder=3 + won)
        _label(axes, x, y)
        return _chart(
            figure, f"{name}: one line a trial. The winner is orange, and those that ended early are grey."
        )


def metrics_chart(caption: str, metrics: Sequence[str], seeds: Sequence[Points]) -> Chart:
    """A panel for each of a script's metrics."""
    columns = min(3, len(metrics)) or 1
    rows = -(-len(metrics) // columns) or 1
    with _figure(2.5 * rows) as figure:
        for place, metric in enumerate(metrics, 1):
            axes = figure.add_subplot(rows, columns, place)
            for steps, values in (_series(points, "step", metric, most=100) for points in seeds):
                axes.plot(steps, values, "o-" if len(steps) < 20 else "-", alpha=0.8)
            _label(axes, "Step", metric)
        return _chart(figure, caption)


def score_chart(split: ScoredSplit) -> Chart:
    """A task's models side by side, with their intervals."""
    metric, models = split.task["metric"], split.scored
    scale = METRICS[metric].scale
    with _figure(0.7 + 0.3 * len(models)) as figure:
        axes = figure.subplots()
        for y, model in enumerate(models):
            scores = split.of(model)[metric]
            band = [scale * end for end in scores["interval"]]
            axes.plot(band, [y, y], color=BLUE, alpha=0.3, linewidth=5, solid_capstyle="butt")
            seeds = [scale * run["scores"][split.split][metric] for run in model["runs"]]
            if len(seeds) > 1:
                axes.plot(seeds, [y] * len(seeds), "|", color=BLUE, markersize=11)
            axes.plot(scale * scores["mean"], y, "o", color=BLUE, markersize=6)
            if model["name"] == split.task["baseline"]:
                axes.axvline(scale * scores["mean"], color=ORANGE, linestyle="--", linewidth=1)
        axes.set_yticks(range(len(models)), [split.name_cell(model).text for model in models])
        axes.set(ylim=(len(models) - 0.4, -0.6), xlabel=f"{METRICS[metric].title} on {split.split}")
        axes.grid(axis="y", visible=False)
        caption = "Dots are means, ticks are seeds, and bands are 95% intervals."
        if any(model["name"] == split.task["baseline"] for model in models):
            caption += f" The dashed line is {split.task['baseline']}."
        return _chart(figure, caption)


def steps_chart(split: ScoredSplit, lines: Mapping[str, Mapping[int, ModelResult]]) -> Chart:
    """Each line has its models by the pretraining step that they started from."""
    metric = split.task["metric"]
    with _figure(2.9) as figure:
        axes = figure.subplots()
        for name, models in lines.items():
            scores = [split.of(model)[metric] for model in models.values()]
            mean, low, high = (
                METRICS[metric].scale * np.array([[s["mean"], *s["interval"]] for s in scores]).T
            )
            (line,) = axes.plot(list(models), mean, "o-", label=name)
            axes.fill_between(list(models), low, high, color=line.get_color(), alpha=0.12, linewidth=0)
        _label(axes, "Pretraining steps", f"{METRICS[metric].title} on {split.split}")
        axes.legend()
        return _chart(figure, f"{split.name}: the score by pretraining steps. Bands are 95% intervals.")


def scatter_chart(name: str, gold: Sequence[float], answers: Sequence[float]) -> Chart:
    """A regression's answers, and its errors."""
    x, y = np.array([gold, answers])
    drawn = np.random.default_rng(0).permutation(len(x))[:_MOST_DOTS]
    with _figure(3.7) as figure:
        left, right = figure.subplots(1, 2)
        left.plot(x[drawn], y[drawn], "o", color=BLUE, alpha=0.35, markeredgewidth=0)
        ends = [min(x.min(), y.min()), max(x.max(), y.max())]
        left.plot(ends, ends, "--", color=ORANGE, linewidth=1)
        left.set(xlabel="Gold value", ylabel="Predicted value")
        right.hist(y - x, bins=min(40, 1 + len(x) // 4), color=BLUE, alpha=0.7)
        right.axvline(0, color=ORANGE, linestyle="--", linewidth=1)
        right.set(xlabel="Error: predicted less gold", ylabel="Rows")
        dots = f"{_MOST_DOTS:,} random rows of {len(x):,}" if len(x) > _MOST_DOTS else "rows"
        return _chart(figure, f"{name}: the dots are {dots}. A perfect model would be on the dashed lines.")


@contextmanager
def _figure(height: float) -> Iterator[Figure]:
    with matplotlib.style.context(["default", _STYLE]):  # Whatever the user's own matplotlibrc says.
        yield Figure(figsize=(_WIDTH, height))


def _label(axes: Axes, x: str, y: str) -> None:
    axes.set(xlabel=x, ylabel=y)
    axes.xaxis.set_major_locator(MaxNLocator(nbins="auto", steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))


def _series(points: Points, x: str, y: str, most: int = _MOST_POINTS) -> tuple[np.ndarray, np.ndarray]:
    """A long series is averaged over stretches of equal length."""
    pairs = np.array([(point[x], point[y]) for point in points if y in point], dtype=float).reshape(-1, 2)
    if len(pairs) > most:
        pairs = np.array([stretch.mean(axis=0) for stretch in np.array_split(pairs, most)])
    return pairs[:, 0], pairs[:, 1]


def _chart(figure: Figure, caption: str) -> Chart:
    image = io.BytesIO()
    figure.savefig(image, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))
    return Chart(caption, "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode())
