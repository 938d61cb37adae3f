"""The distill stage: ordinary fine-tuning, on soft targets."""

from functools import partial

from sarto.corpus.labelled.folder import open_task
from sarto.jobs.models.network.examples import Example, Preparation
from sarto.jobs.runtime.context import Context
from sarto.jobs.stages.distill import StudentSettings
from sarto.jobs.stages.distill.transfer_set import read_transfer_set
from sarto.jobs.stages.trial.training import train
from sarto.jobs.tasks.predictions import gold_of


def run(context: Context[StudentSettings]) -> None:
    if context.allocation.rank:  # Under `max_jobs`, it can share a job of several nodes.
        return
    examples = partial(soft_examples, context) if "teacher" in context.inputs else None
    train(context, context.settings.training, context.inputs["encoder"], context.out, examples=examples)


def soft_examples(context: Context[StudentSettings], preparation: Preparation) -> list[Example]:
    """The losses are linear in their targets, up to a constant. So mixing targets is mixing two losses."""
    task, kind = open_task(context.inputs["task"]), preparation.kind
    inputs, targets = read_transfer_set(context.inputs["teacher"], task)
    truth = kind.truth(task.labels, gold_of(task, "train"))
    targets[: len(truth)] += context.settings.label_weight * (truth - targets[: len(truth)])
    return preparation.examples(inputs, kind.soft_targets(targets, inputs))
