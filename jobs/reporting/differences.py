"""A paired difference between two models, in cells and in words."""

from typing import Literal

from sarto.configs.task_kinds import METRICS
from sarto.jobs.reporting.table import Cell, between, score
from sarto.jobs.tasks.records import Difference

ONE_SEED = "With one seed, the interval does not show how much another seed would change the score."
RELATIONS = {
    "better": "is better than",
    "worse": "is worse than",
    "not clear": "is not clearly different from",
}


def verdict(metric: str, versus: Difference) -> Literal["better", "worse", "not clear"]:
    low, high = sorted(map(METRICS[metric].gain, versus["interval"]))
    return "better" if low > 0 else "worse" if high < 0 else "not clear"


def difference_cells(metric: str, versus: Difference) -> list[Cell]:
    """The difference, its interval and the verdict."""
    ends = between(versus["interval"], signed=True, metric=metric)
    return [score(metric, versus["difference"], signed=True), ends, Cell(verdict(metric, versus))]


def difference_in_words(metric: str, versus: Difference) -> str:
    difference, ends, _ = difference_cells(metric, versus)
    return f"{difference.text} (95% CI {ends.text})"


def verdicts_in_words(metric: str, differences: list[Difference]) -> str:
    found = [verdict(metric, versus) for versus in differences]
    return ", ".join(f"{found.count(word)} {word}" for word in ("better", "worse", "not clear"))
