"""A task's score against pretraining steps, for the report."""

from sarto.configs.records import find_record
from sarto.configs.schema.pretrain import split_step
from sarto.jobs.store.run import Run
from sarto.jobs.tasks.records import ModelResult
from sarto.jobs.tasks.scored_split import ScoredSplit


def by_pretraining_steps(run: Run, split: ScoredSplit) -> dict[str, dict[int, ModelResult]]:
    """A line for each pretraining whose kept steps a group was fine-tuned from, with its models by step.

    The final model is its last point. The encoder that it started from is step 0, if the group has that too.
    """
    lines = {}
    models = {(model.get("group"), model.get("encoder") or ""): model for model in split.scored}
    kept = [(group, *split_step(encoder)) for group, encoder in models if split_step(encoder)[1]]
    entries, stages = run.plan["links"], {stage.name: stage for stage in run.stages}
    for group, name in dict.fromkeys((group, name) for group, name, _ in kept):
        pretraining = stages[f"pretrain/{name}"]
        steps = {pretraining.reads["encoder"]: 0}
        steps |= {entries[f"encoders/{name}@{step}"]: step or 0 for _, own, step in kept if own == name}
        if record := find_record(run.store.folder(pretraining) / "pretrain.json"):
            steps[pretraining.entry] = record["steps"]
        own_group = {entries[f"encoders/{e}"]: model for (g, e), model in models.items() if g == group}
        points = {steps[entry]: model for entry, model in own_group.items() if entry in steps}
        if len(points) > 1:
            lines[f"{group}/{name}"] = dict(sorted(points.items()))
    return lines
