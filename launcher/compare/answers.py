"""A comparison in a few sentences."""

from collections.abc import Iterator

from sarto.configs.task_kinds import METRICS
from sarto.jobs.reporting.chapter import Paragraph
from sarto.jobs.reporting.differences import RELATIONS, difference_in_words, verdict
from sarto.jobs.reporting.table import between, score
from sarto.launcher.compare.records import ComparedSplit, Comparison


def comparison_answers(comparison: Comparison) -> Iterator[Paragraph]:
    """On dev, since picking by test would spoil that score. Runs with other dev rows have no winner."""
    on_dev = [split for split in comparison["splits"] if split["split"] == "dev"]
    tasks = [split["task"] for split in on_dev]
    for split in on_dev:
        if tasks.count(split["task"]) == 1:
            yield from _best(split)


def _best(split: ComparedSplit) -> Iterator[Paragraph]:
    metric, whole = split["metric"], [one for one in split["scores"] if one["seeds"] == one["planned"]]
    if len(whole) < 2:
        return
    best = max(whole, key=lambda one: METRICS[metric].gain(one["mean"]))
    mean, ends = score(metric, best["mean"]).text, between(best["interval"], metric=metric).text
    text = f"{METRICS[metric].title} on dev is {mean} (95% CI {ends})."
    if versus := best["versus"]:
        relation, words = RELATIONS[verdict(metric, versus)], difference_in_words(metric, versus)
        text += f" It {relation} {versus['model']} in run {versus['run']}: {words}."
    runs = f"run{'s' * (len(best['runs']) > 1)} {', '.join(best['runs'])}"
    yield Paragraph(text, lead=f"On {split['task']}, {best['model']} in {runs} has the best dev score.")
