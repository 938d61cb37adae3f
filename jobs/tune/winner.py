"""The settings and encoder that a model is trained with, after a sweep or without one."""

from pathlib import Path

from sarto.configs.training import Training
from sarto.jobs.tune.ledger import SEARCH_FILE, Entry, best, read_ledger
from sarto.jobs.work import Work


def resolve(work: Work) -> tuple[Training, Path | None]:
    """The group's own, or the winner's where the work reads a sweep. The linear model has no encoder."""
    if "search" not in work.inputs:
        return Training.model_validate(work.settings["training"]), work.inputs.get("encoder")
    winner = best(read_ledger(work.inputs["search"] / SEARCH_FILE))
    assert winner, "a sweep with no winner is never published"
    return apply(winner, work)


def apply(entry: Entry, work: Work) -> tuple[Training, Path | None]:
    """What one trial of a sweep stands for."""
    training = Training.model_validate({**work.settings["training"], **entry.settings})
    return training, None if entry.encoder is None else work.inputs[f"encoder.{entry.encoder}"]
