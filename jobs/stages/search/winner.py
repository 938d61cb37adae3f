"""The settings and encoder that a model is trained with, after a sweep or without one."""

import json
from pathlib import Path

from sarto.configs.records import read_record
from sarto.configs.schema.section import Section
from sarto.configs.schema.training import Training
from sarto.jobs.runtime.context import Context
from sarto.jobs.stages.kind import StageKind
from sarto.jobs.store.manifest import Input
from sarto.jobs.store.stage import Stage
from sarto.jobs.store.store import Store
from sarto.jobs.sweep.ledger import SEARCH_FILE, Entry, best, read_ledger


class TrialSettings(Section):
    training: Training
    seed: int
    head_seed: int | None = None
    """What draws the new head's weights, where that is not `seed`."""


class ModelKind(StageKind[TrialSettings]):
    """A stage that trains one model, with a sweep's winner if its group has a sweep."""

    settings, reusable = TrialSettings, True

    def part_used(self, stage: Stage, role: str, read: Input, store: Store) -> object:
        return winner_of(read, store) if role == "search" else super().part_used(stage, role, read, store)


def winner_of(sweep: Input, store: Store) -> object:
    """All that a later stage takes from a sweep. Once that has been deleted, only its digest is known.

    It is the winner on record, as two sweeps may differ in `mode`. It is text, where 1 and 1.0 differ.
    """
    if not (folder := store.as_read(sweep)):
        return sweep["digest"]
    record = read_record(folder / SEARCH_FILE)
    [winner] = (trial for trial in record["trials"] if trial["number"] == record["winner"])
    return json.dumps([winner["settings"], winner["encoder"]], sort_keys=True)


def resolve(context: Context[TrialSettings]) -> tuple[Training, Path | None]:
    """The group's own, or the winner's where the work reads a sweep. The linear model has no encoder."""
    if "search" not in context.inputs:
        return context.settings.training, context.inputs.get("encoder")
    winner = best(read_ledger(context.inputs["search"] / SEARCH_FILE))
    assert winner, "a sweep with no winner is never published"
    return apply(winner, context)


def apply(entry: Entry, context: Context[TrialSettings]) -> tuple[Training, Path | None]:
    """What one trial of a sweep stands for."""
    training = Training.model_validate({**context.settings.training.model_dump(), **entry.settings})
    return training, None if entry.encoder is None else context.inputs[f"encoder.{entry.encoder}"]
