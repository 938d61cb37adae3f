"""A task's score against pretraining steps, for the report."""

from sarto.configs.records import read_record
from sarto.configs.schema.pretrain import split_step
from sarto.jobs.stages.kept_step import KIND
from sarto.jobs.store.run import Run
from sarto.jobs.store.stage import Stage
from sarto.jobs.tasks.records import ModelResult
from sarto.jobs.tasks.scored_split import ScoredSplit


def by_pretraining_steps(run: Run, split: ScoredSplit) -> dict[str, dict[int, ModelResult]]:
    """A line for each pretraining whose kept steps a group was fine-tuned from, with its models by step.

    The final model is its last point. The encoder that it started from is step 0, if the group has that too.
    """
    lines, stages = {}, {stage.name: stage for stage in run.stages}
    entries = {link.removeprefix("encoders/"): entry for link, entry in run.plan["links"].items()}
    trained = [(m["group"], encoder, m) for m in split.scored if (encoder := m.get("encoder"))]
    kept = ((group, split_step(encoder)[0]) for group, encoder, _ in trained if split_step(encoder)[1])
    for group, name in dict.fromkeys(kept):
        steps, points = _steps(run, stages[f"pretrain/{name}"]), dict[int, ModelResult]()
        for own, encoder, model in trained:
            if own == group and entries[encoder] in steps:
                points.setdefault(steps[entries[encoder]], model)  # Its seeds come before their average.
        if len(points) > 1:
            lines[f"{group}/{name}"] = dict(sorted(points.items()))
    return lines


def _steps(run: Run, pretraining: Stage) -> dict[str, int]:
    """How many of its steps each encoder has had, by its entry in the store."""
    kept = (stage for stage in run.of_kind(KIND.name) if stage.reads["pretraining"] == pretraining.entry)
    steps = {pretraining.reads["encoder"]: 0} | {stage.entry: KIND.read(stage).step for stage in kept}
    if folder := run.output(pretraining):
        steps[pretraining.entry] = read_record(folder / "pretrain.json")["steps"]
    return steps
