"""A run's GPU hours: what it has spent, what is ahead, and how that compares with the site's `budget`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import TYPE_CHECKING

from sarto.configs.errors import InputError
from sarto.jobs.stages.kinds import KINDS
from sarto.jobs.store.stage import Stage, digest_of
from sarto.jobs.store.store import Store

if TYPE_CHECKING:
    from sarto.launcher.backends.backend import Draft

# Settings that do not change how long a stage takes.
_UNTIMED = {"seed", "head_seed", "lr", "head_lr", "layer_decay", "weight_decay", "warmup_ratio"}


def check_budget(drafts: Sequence[Draft]) -> None:
    """Refuse jobs that would wait in the queue only to stop as they start."""
    for draft in [draft for draft in drafts if draft.planned.shape.gpus][:1]:
        if (budget := draft.site.budget) and (spent := draft.run_record.gpu_hours()) >= budget:
            raise InputError(
                f"{draft.run_name} has used {_hours(spent)} of its budget of {_hours(budget)} GPU hours, "
                f"and {draft.planned.name} needs GPUs. Raise `site.budget` to continue."
            )


def compare_with_budget(drafts: Sequence[Draft], stages: Mapping[str, Stage]) -> str | None:
    """For `--dry-run`. `stages` are the whole plan's, by name. None where no job has a GPU."""
    if not (drafts := [draft for draft in drafts if draft.planned.shape.gpus]):
        return None
    past = _PastCosts(drafts[0].job.store)
    known, unknown = list[float](), list[str]()
    for draft in (draft for draft in drafts if not draft.planned.shape.workers):
        shape = draft.planned.shape
        for stage in draft.planned.stages:
            if seconds := KINDS[stage.kind].seconds(stage, stages, draft.job.store, shape.tasks):
                known.append(seconds * shape.gpus / 3600)
            elif hours := past.gpu_hours(stage):
                known.append(hours)
            else:
                unknown.append(stage.name)
    return describe_budget(drafts[0].site.budget, drafts[0].run_record.gpu_hours(), known, unknown)


def describe_budget(
    budget: float | None, spent: float, known: Sequence[float], unknown: Sequence[str]
) -> str:
    parts = []
    if known:
        parts.append(f"GPU hours: {'at least' if unknown else 'about'} {_hours(sum(known))}.")
    if unknown:
        names = unknown[0] + f" and {len(unknown) - 1} more" * (len(unknown) > 1)
        parts.append(f"No estimate of GPU hours for {names}: nothing similar has run in this workspace.")
    if budget:
        left = max(0, budget - spent)
        parts.append(f"The budget has {_hours(left)} of {_hours(budget)} GPU hours left.")
        if not left:
            parts.append("Raise `site.budget` to continue.")
        elif sum(known) > left:
            parts.append("That is too little: the run would save and stop before its end.")
        elif not unknown:
            parts.append("That should be enough.")
    return " ".join(parts)


class _PastCosts:
    """What finished stages took, for others with the same inputs and, but for `_UNTIMED`, settings."""

    def __init__(self, store: Store) -> None:
        self._store, self._kinds = store, set[str]()
        self._hours: dict[str, list[float]] = {}

    def gpu_hours(self, stage: Stage) -> float | None:
        if stage.kind not in self._kinds:
            self._kinds.add(stage.kind)
            for folder in (self._store.path / stage.kind).glob("*"):
                if (past := self._store.manifest(f"{stage.kind}/{folder.name}")) and past["gpus"]:
                    reads = {role: f"{read['kind']}/{read['key']}" for role, read in past["inputs"].items()}
                    likeness = _likeness(stage.kind, past["settings"], reads)
                    self._hours.setdefault(likeness, []).append(past["seconds"] * past["gpus"] / 3600)
        hours = self._hours.get(_likeness(stage.kind, stage.settings, stage.reads))
        return fmean(hours) if hours else None


def _likeness(kind: str, settings: Mapping[str, object], reads: Mapping[str, str]) -> str:
    return digest_of([kind, _timed(settings), reads])


def _timed(settings: object) -> object:
    if not isinstance(settings, Mapping):
        return settings
    return {name: _timed(value) for name, value in settings.items() if name not in _UNTIMED}


def _hours(hours: float) -> str:
    return f"{hours:,.0f}" if hours >= 100 else f"{hours:.3g}"
