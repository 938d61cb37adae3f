"""Why a stage that an earlier submission had will run again."""

from collections.abc import Sequence

from sarto.configs.records import find_record
from sarto.jobs.stages.kinds import KINDS
from sarto.jobs.store.run import PLAN, Run
from sarto.jobs.store.stage import Stage
from sarto.launcher.submit.launch import Intent

_MOST_CHANGES = 4


def reasons_to_rerun(intent: Intent, due: Sequence[Stage]) -> dict[str, str]:
    """By name. A stage that is new to the run, or was never started, has none."""
    run = Run(intent.workspace.path / intent.recipe.name, intent.workspace.store)
    earlier = {stage.name: stage for stage in run.stages[:-1]} if find_record(run.folder / PLAN) else {}
    entries = {stage.entry for stage in due}
    reasons = {s.name: _reason(intent, earlier[s.name], s, entries) for s in due if s.name in earlier}
    return {name: reason for name, reason in reasons.items() if reason}


def _reason(intent: Intent, earlier: Stage, stage: Stage, due: set[str]) -> str | None:
    store = intent.workspace.store
    if stage in intent.redo:
        return "--redo asks for it"
    if earlier.entry != stage.entry:
        own = (
            KINDS[stage.kind].changes(earlier, stage) if earlier.kind == stage.kind else ["its kind changed"]
        )
        inputs = [name for role, name in stage.inputs.items() if earlier.reads.get(role) != stage.reads[role]]
        changes = list(dict.fromkeys([*own, *(f"{name} changed" for name in inputs)])) or [
            "its files changed"
        ]
        more = [f"and {len(changes) - _MOST_CHANGES} more"] if changes[_MOST_CHANGES:] else []
        reusable = _may_reuse(earlier, stage) and store.is_whole(earlier.entry)
        unless = ", unless what it reads stays the same" * reusable
        return ", ".join(changes[:_MOST_CHANGES] + more) + unless
    if not store.folder(stage).exists():
        return "it is unfinished, and will resume" if store.scratch(stage).exists() else None
    awaited = [name for role, name in stage.inputs.items() if stage.reads[role] in due]
    if awaited and store.is_current(stage):
        return f"only if the result of {awaited[0]} changes"
    return "its files are incomplete or out of date"


def _may_reuse(earlier: Stage, stage: Stage) -> bool:
    """Whether only its inputs' keys have changed. For a script, that must be its sweep's alone."""
    changed = {role for role, entry in stage.reads.items() if earlier.reads.get(role) != entry}
    if "script" in stage.labels and changed != {"search"}:
        return False
    return KINDS[stage.kind].key(stage.labels.get("identity"), earlier.reads) == earlier.key
