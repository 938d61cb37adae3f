"""A task's results in a few sentences: whether adapting helped, which model is best, and what to change."""

from collections.abc import Iterator, Mapping, Sequence

from sarto.configs.task_kinds import METRICS
from sarto.jobs.reporting.chapter import Paragraph
from sarto.jobs.reporting.differences import (
    ONE_SEED,
    RELATIONS,
    difference_in_words,
    verdict,
    verdicts_in_words,
)
from sarto.jobs.reporting.table import between, score
from sarto.jobs.tasks.records import ModelResult, Peaks
from sarto.jobs.tasks.scored_split import MARKS, ScoredSplit, full_name, has_one_seed

_MOST_SPELT_OUT = 3


def task_answers(splits: Sequence[ScoredSplit]) -> Iterator[Paragraph]:
    """Dev picks the best model. The figures are those on test, if test has labels."""
    dev, split = splits[0], splits[-1]
    metric, pairs = split.task["metric"], split.with_bases
    if len(pairs) <= _MOST_SPELT_OUT:
        yield from (_against_base(split, *pair) for pair in pairs)
    else:
        counts = verdicts_in_words(metric, [split.of(model)[metric]["versus_base"] for model, _ in pairs])
        text = f"That is by {METRICS[metric].title} on {split.split}. Each is listed under the task."
        yield Paragraph(text, lead=f"On {split.name}, adapted encoders against their bases: {counts}.")
    if dev.best:
        yield _best(split, dev.best)
    compared = {
        model["encoder"] for model in split.task["models"] if "base" in model and model["base"]["model"]
    }
    alone = {
        m["encoder"]: m["base"]["encoder"]
        for m in split.scored
        if "base" in m and m["encoder"] not in compared
    }
    if alone:
        bases = ", ".join(dict.fromkeys(alone.values()))
        yield Paragraph(f"To see whether adapting helped, also fine-tune {bases} on {split.name}.")
    yield from last_epoch_warning(split.name, split.task.get("peaks", {}))


def last_epoch_warning(task: str, peaks: Mapping[str, Peaks]) -> Iterator[Paragraph]:
    groups = [
        f"{counts['at_last_epoch']} of {counts['models']} in the group {group}"
        for group, counts in peaks.items()
        if 2 * counts["at_last_epoch"] > counts["models"]
    ]
    if groups:
        text = f"On {task}, most models peaked at their last epoch: {', '.join(groups)}."
        yield Paragraph(f"{text} They may still have been improving. Try more epochs.", warning=True)


def _against_base(split: ScoredSplit, model: ModelResult, base: ModelResult) -> Paragraph:
    metric = split.task["metric"]
    versus = split.of(model)[metric]["versus_base"]
    own, theirs = (
        f"{score(metric, split.of(one)[metric]['mean']).text} for {full_name(one)}" for one in (model, base)
    )
    text = f"{METRICS[metric].title} on {split.split} is {own}, and {theirs}."
    text += f" The difference is {difference_in_words(metric, versus)}."
    if settings := model["base"]["other_settings"]:
        text += f" They also differ in {', '.join(settings)}."
    if has_one_seed(model) or has_one_seed(base):
        text += f" {ONE_SEED}"
    relation = RELATIONS[verdict(metric, versus)]
    return Paragraph(
        text, lead=f"On {split.name}, {model['encoder']} {relation} its base, {base['encoder']}."
    )


def _best(split: ScoredSplit, model: ModelResult) -> Paragraph:
    metric = split.task["metric"]
    own = split.of(model)[metric]
    ends = between(own["interval"], metric=metric).text
    text = f"{METRICS[metric].title} on {split.split} is {score(metric, own['mean']).text} (95% CI {ends})."
    if split.split == "dev" and (picked := [MARKS[choice][1] for choice in model["picked_on_dev"]]):
        text += f" That is optimistic, because dev also picked {' and '.join(picked)}."
    if versus := own.get("versus_baseline"):
        relation, words = RELATIONS[verdict(metric, versus)], difference_in_words(metric, versus)
        text += f" The model {relation} the baseline, {split.task['baseline']}: {words}."
    rank = "the best dev score" if len(split.scored) > 1 else "the only score"
    so_far = "" if all(one["complete"] for one in split.task["models"]) else " so far"
    return Paragraph(text, lead=f"On {split.name}, {model['name']} has {rank}{so_far}.")
