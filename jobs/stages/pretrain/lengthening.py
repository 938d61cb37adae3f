"""Raising `max_steps` or `epochs` after a run has finished: which runs continue, and why others do not."""

from typing import Any

from sarto.configs.records import read_record
from sarto.configs.schema.pretrain import Pretrain
from sarto.jobs.stages.pretrain.checkpoints import Checkpoints
from sarto.jobs.stages.pretrain.milestones import Milestones
from sarto.jobs.store.manifest import StoreEntry, entry_at
from sarto.jobs.store.stage import Stage, digest_of
from sarto.jobs.store.store import Store


def family(settings: Pretrain) -> str | None:
    """What runs share that are the same, step for step, until the shorter one's decay."""
    if settings.schedule != "wsd":
        return None
    if settings.max_steps or not settings.warmup_ratio:
        warmup: object = settings.warmup(settings.max_steps or 0)
    else:  # How many steps that is, only the tokenised text will tell.
        warmup = [settings.warmup_ratio, settings.epochs]
    return digest_of([_but_for_length(settings), warmup])


def explain(stage: Stage, store: Store) -> str | None:
    """For `--dry-run`: what becomes of a shorter run that the workspace holds."""
    settings = Pretrain.model_validate(stage.settings)
    if not (found := _shorter(stage, store)):
        return None
    if continued := _continued(stage, found):
        if steps := continued.stable.steps():
            return f"It continues from step {steps[-1]:,} of a finished run, and trains only the rest"
        return "It starts over, since the shorter run has no checkpoint from before its decay"
    steps_done = read_record(found[-1].folder / "pretrain.json")["steps"]
    start = f"It starts over, although a run of {steps_done:,} steps is finished"
    if settings.schedule == "wsd":
        warmup = _settings(found[-1]).warmup(steps_done)
        if family(_settings(found[-1])) == family(settings.model_copy(update=_warmed_up_for(warmup))):
            return f"{start}: the warm-up differs. To continue that run, make it `warmup_steps: {warmup}`"
    setting = "max_steps" if settings.max_steps else "epochs"
    return (
        f"{start}. To continue from that model, set `{setting}` back, and add an encoder with "
        f"`base: {stage.labels['encoder']}` and its own `pretrain`. A run continues by itself only with "
        "`schedule: wsd` and no `warmup_ratio`"
    )


def has_missed(stage: Stage, step: int, store: Store) -> bool:
    """Whether a pretraining, or the one that it will continue, has gone past a step without keeping it."""
    if store.is_whole(stage.entry):
        return not Milestones(store.folder(stage)).has(step)
    if milestones := _continued(stage, _shorter(stage, store)):
        saved = milestones.stable
    else:
        scratch = store.scratch(stage)
        milestones, saved = Milestones(scratch / "out"), Checkpoints(scratch / "checkpoints")
    return step < max(saved.steps(), default=0) and not milestones.has(step)


def _continued(stage: Stage, shorter: list[StoreEntry]) -> Milestones | None:
    related = (entry for entry in reversed(shorter) if entry.manifest["family"] == stage.family)
    return next((Milestones(entry.folder) for entry in related if stage.family), None)


def _shorter(stage: Stage, store: Store) -> list[StoreEntry]:
    """Finished runs that differ from this one only in their length and warm-up, the longest last.

    They mean nothing to a run that has begun: that goes on from its own checkpoints, or is being redone.
    """
    if store.folder(stage).exists() or store.scratch(stage).parent.exists():
        return []
    settings, found = Pretrain.model_validate(stage.settings), []
    for folder in store.path.glob(f"{stage.kind}/*"):
        if store.is_whole(f"{stage.kind}/{folder.name}") and (entry := entry_at(folder)):
            reads = {role: f"{i['kind']}/{i['key']}" for role, i in entry.manifest["inputs"].items()}
            if reads == stage.reads and _but_for_length(_settings(entry)) == _but_for_length(settings):
                found.append((length(_settings(entry)), entry))
    return [entry for size, entry in sorted(found, key=lambda pair: pair[0]) if size < length(settings)]


def length(settings: Pretrain) -> int:
    return settings.max_steps or settings.epochs


def _settings(entry: StoreEntry) -> Pretrain:
    return Pretrain.model_validate(entry.manifest["settings"])


def _warmed_up_for(steps: int) -> dict[str, int]:
    return {"warmup_steps": steps, "warmup_ratio": 0}


def _but_for_length(settings: Pretrain) -> list[Any]:
    late = ("max_steps", "epochs", "final_mask_probability")
    return [settings.identity("corpus", "task", *late, *_warmed_up_for(0)), bool(settings.max_steps)]
