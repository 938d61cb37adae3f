"""The report's charts. Only names from the recipe are drawn, never a label or a text of the data."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from sarto.configs.task_kinds import METRICS
from sarto.jobs.reporting.chapter import Chart
from sarto.jobs.reporting.drawing import BLUE, GREEN, GREY, ORANGE, RED, chart, letters_across, shortened
from sarto.jobs.stages.search.report import LedgerRecord, TrialRecord
from sarto.jobs.tasks.records import ModelResult
from sarto.jobs.tasks.scored_split import ScoredSplit

Points = Sequence[Mapping[str, float]]

_MOST_POINTS = 300
_MOST_DOTS = 1000
_MOST_TRIALS_NAMED = 12
_TRIAL_LINES = {
    "best": (ORANGE, "-"),
    "finished": (BLUE, "-"),
    "unfinished": (GREEN, "--"),
    "stopped early": (GREY, "-"),
    "failed": (RED, ":"),
}
# A ledger says "running" also where the job has died since, so the chart does not use that word.
_TRIAL_STATES = {
    "finished": "finished",
    "running": "unfinished",
    "interrupted": "unfinished",
    "stopped": "stopped early",
}


def pretraining_chart(name: str, points: Points) -> Chart:
    def draw(axes: Axes) -> None:
        steps, losses = _series(points, "step", "loss")
        axes.plot(steps, losses, "-" if len(steps) > 1 else "o", color=BLUE, label="training")
        if any("held_out_loss" in point for point in points):
            axes.plot(*_series(points, "step", "held_out_loss"), "o--", color=ORANGE, label="held out")
        _label(axes, "Step", "Loss")

    return chart(f"{name}: masked-language-model loss.", 2.6, draw)


def held_out_chart(caption: str, curves: Mapping[str, Points]) -> Chart:
    def draw(axes: Axes) -> None:
        for number, (name, points) in enumerate(curves.items()):
            style = ("o-", "s--", "^:")[number // 10 % 3]
            axes.plot(*_series(points, "step", "held_out_loss"), style, color=f"C{number}", label=name)
        _label(axes, "Step", "Held-out loss")

    return chart(caption, 2.9, draw)


def finetuning_chart(task: str, curves: Mapping[str, Sequence[Points]], metric: str) -> Chart:
    """`curves` holds each model's points, seed by seed."""
    measure = METRICS[metric]

    def draw(losses: Axes, dev: Axes) -> None:
        for number, (name, seeds) in enumerate(curves.items()):
            dashes = ("-", "--", ":")[number // 10 % 3]
            style: dict[str, Any] = {"color": f"C{number}", "alpha": 0.8, "linestyle": dashes}
            for points in seeds:
                losses.plot(*_series(points, "step", "loss", most=60), linewidth=1, **style)
                epochs, scores = _series(points, "epoch", f"dev_{metric}")
                dev.plot(epochs, measure.scale * scores, marker="o", label=name, **style)
        _label(losses, "Step", "Training loss")
        _label(dev, "Epoch", f"{measure.title} on dev")

    return chart(f"{task}: fine-tuning, with one line for each seed.", 2.5, draw, panels=2)


def sweep_chart(name: str, sweep: LedgerRecord, metric: str) -> Chart:
    measure = METRICS[metric]
    return trials_chart(name, sweep, measure.gain(measure.scale), "Epoch", f"{measure.title} on dev")


def trials_chart(name: str, sweep: LedgerRecord, scale: float, x: str, y: str) -> Chart:
    trials = [trial for trial in sweep["trials"] if trial["curve"]]
    several_encoders = len({trial["encoder"] for trial in sweep["trials"]}) > 1

    def state(trial: TrialRecord) -> str:
        return "best" if trial["number"] == sweep["winner"] else _TRIAL_STATES.get(trial["state"], "failed")

    def title(trial: TrialRecord) -> str:
        encoder = trial["encoder"] if several_encoders and isinstance(trial["encoder"], str) else ""
        return f"{trial['number']} {shortened(encoder, 13)}".strip()

    def draw(axes: Axes) -> None:
        ends = []
        for trial in sorted(trials, key=lambda trial: list(_TRIAL_LINES).index(state(trial))):
            epochs, scores = _series(trial["curve"], "epoch", "score")
            colour, dashes = _TRIAL_LINES[state(trial)]
            stands_out = state(trial) in ("best", "unfinished")
            style: dict[str, Any] = {
                "color": colour,
                "alpha": 1 if stands_out else 0.6,
                "zorder": 3 + stands_out,
            }
            axes.plot(epochs, scale * scores, f"o{dashes}", label=state(trial), **style)
            if stands_out or len(trials) <= _MOST_TRIALS_NAMED:
                ends.append((epochs[-1], scale * scores[-1], title(trial), colour))
        _name_ends(axes, ends)
        _label(axes, x, y)

    return chart(f"{name}: one line for each trial, with its number at the end.", 2.8, draw)


def metrics_chart(caption: str, metrics: Sequence[str], seeds: Sequence[Points]) -> Chart:
    """A panel for each of a script's metrics."""

    def draw(*panels: Axes) -> None:
        for axes, metric in zip(panels, metrics, strict=False):
            for steps, values in (_series(points, "step", metric, most=100) for points in seeds):
                axes.plot(steps, values, "o-" if len(steps) < 20 else "-", alpha=0.8)
            _label(axes, "Step", metric)

    return chart(caption, 2.4, draw, panels=len(metrics) or 1)


def score_chart(split: ScoredSplit) -> Chart:
    """A task's models side by side, with their intervals."""
    metric, models = split.task["metric"], split.scored
    scale = METRICS[metric].scale

    def draw(axes: Axes) -> None:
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
        names = [
            _in_two_lines(split.name_cell(model).text, letters_across(axes) // 2 - 4) for model in models
        ]
        axes.set_yticks(range(len(models)), names)
        axes.set(ylim=(len(models) - 0.4, -0.6), xlabel=f"{METRICS[metric].title} on {split.split}")
        axes.grid(axis="y", visible=False)

    caption = "Dots are means, ticks are seeds, and bands are 95% intervals."
    if any(model["name"] == split.task["baseline"] for model in models):
        caption += f" The dashed line is {split.task['baseline']}."
    return chart(caption, 0.7 + 0.33 * len(models), draw)


def steps_chart(split: ScoredSplit, lines: Mapping[str, Mapping[int, ModelResult]]) -> Chart:
    """Each line has its models by the pretraining step that they started from."""
    metric = split.task["metric"]

    def draw(axes: Axes) -> None:
        for name, models in lines.items():
            scores = [split.of(model)[metric] for model in models.values()]
            mean, low, high = (
                METRICS[metric].scale * np.array([[s["mean"], *s["interval"]] for s in scores]).T
            )
            (line,) = axes.plot(list(models), mean, "o-", label=name)
            axes.fill_between(list(models), low, high, color=line.get_color(), alpha=0.12, linewidth=0)
        _label(axes, "Pretraining steps", f"{METRICS[metric].title} on {split.split}")

    return chart(f"{split.name}: the score by pretraining steps. Bands are 95% intervals.", 2.8, draw)


def scatter_chart(name: str, gold: Sequence[float], answers: Sequence[float]) -> Chart:
    """A regression's answers, and its errors."""
    x, y = np.array([gold, answers])
    drawn = np.random.default_rng(0).permutation(len(x))[:_MOST_DOTS]

    def draw(values: Axes, errors: Axes) -> None:
        values.plot(x[drawn], y[drawn], "o", color=BLUE, alpha=0.35, markeredgewidth=0)
        ends = [min(x.min(), y.min()), max(x.max(), y.max())]
        values.plot(ends, ends, "--", color=ORANGE, linewidth=1)
        values.set(xlabel="Gold value", ylabel="Predicted value")
        errors.hist(y - x, bins=min(40, 1 + len(x) // 4), color=BLUE, alpha=0.7)
        errors.axvline(0, color=ORANGE, linestyle="--", linewidth=1)
        errors.set(xlabel="Error: predicted minus gold", ylabel="Rows")

    dots = f"{_MOST_DOTS:,} random rows of {len(x):,}" if len(x) > _MOST_DOTS else "rows"
    caption = f"{name}: the dots are {dots}. A perfect model would be on the dashed lines."
    return chart(caption, 3.3, draw, panels=2)


def _label(axes: Axes, x: str, y: str) -> None:
    axes.set(xlabel=x, ylabel=y)
    axes.xaxis.set_major_locator(MaxNLocator(nbins="auto", steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))


def _name_ends(axes: Axes, ends: Sequence[tuple[float, float, str, str]]) -> None:
    """Each is a point with its name and colour. Names that would overlap move down."""
    bottom, top = axes.get_ylim()
    lowest: dict[float, float] = defaultdict(lambda: np.inf)
    for x, y, name, colour in sorted(ends, key=lambda end: -end[1]):
        lowest[x] = min(y, lowest[x] - (top - bottom) / 15)
        axes.text(x, lowest[x], f"\N{NO-BREAK SPACE} {name}", color=colour, va="center", zorder=5)
    axes.set_ylim(min([bottom, *(y - (top - bottom) / 30 for y in lowest.values())]), top)


def _in_two_lines(name: str, letters: int) -> str:
    lines = [name] if len(name) <= letters else name.replace("/", "/\n", 1).split("\n")
    return "\n".join(shortened(line, letters) for line in lines)


def _series(points: Points, x: str, y: str, most: int = _MOST_POINTS) -> tuple[np.ndarray, np.ndarray]:
    """A long series is averaged over stretches of equal length."""
    pairs = np.array([(point[x], point[y]) for point in points if y in point], dtype=float).reshape(-1, 2)
    if len(pairs) > most:
        pairs = np.array([stretch.mean(axis=0) for stretch in np.array_split(pairs, most)])
    return pairs[:, 0], pairs[:, 1]
