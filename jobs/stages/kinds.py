"""The kinds of stage: the code of each, and how it uses a job."""

from dataclasses import dataclass
from typing import Any, Literal

from sarto.jobs.runtime.job import Step
from sarto.jobs.store.stage import Stage, digest_of


@dataclass(frozen=True)
class Kind:
    module: str
    resource_class: Literal["corpus", "pretrain", "finetune"] | None
    """None for what `run` does itself, on the login node, before it queues anything."""
    layout: Literal["one task", "array", "a task a rank", "a task a node"] = "one task"
    version: int = 1
    """Raise it when the same settings come to give another result: all such stages are then made again."""

    @property
    def resumes(self) -> bool:
        return self.layout != "one task"


KINDS = {
    "base": Kind("sarto.jobs.stages.base.hub", None),
    "task": Kind("sarto.jobs.stages.task.stage", None),
    "shard": Kind("sarto.jobs.stages.shard.stage", "corpus", "array"),
    "terms": Kind("sarto.jobs.stages.terms", "corpus", "array"),
    "vocab": Kind("sarto.jobs.stages.vocab.stage", "corpus"),
    "tokenize": Kind("sarto.jobs.stages.tokenize.stage", "corpus", "array"),
    "pretrain": Kind("sarto.jobs.stages.pretrain.stage", "pretrain", "a task a rank"),
    "fill_mask": Kind("sarto.jobs.stages.fill_mask.stage", "finetune"),
    "search": Kind("sarto.jobs.stages.search.stage", "finetune", "a task a node"),
    "trial": Kind("sarto.jobs.stages.trial.stage", "finetune", "a task a node"),
    "linear": Kind("sarto.jobs.models.linear", "corpus"),
    "ensemble": Kind("sarto.jobs.stages.ensemble.stage", "corpus"),
    "report": Kind("sarto.launcher.report.stage", "corpus"),
    "predict": Kind("sarto.jobs.stages.predict", "finetune"),
    "doctor": Kind("sarto.jobs.stages.doctor.stage", "pretrain", "a task a rank"),
}


def make_stage(
    name: str,
    kind: str,
    settings: dict[str, Any],
    identity: Any,
    inputs: dict[str, Stage] | None = None,
    **labels: Any,
) -> Stage:
    """`identity` is the part of `settings` that decides the result."""
    reads = {role: stage.entry for role, stage in (inputs or {}).items()}
    names = {role: stage.name for role, stage in (inputs or {}).items()}
    key = digest_of([kind, KINDS[kind].version, identity, reads])
    return Stage(name, kind, key, settings, names, reads, {k: v for k, v in labels.items() if v is not None})


def resource_class(stage: Stage) -> str | None:
    """A sweep over the linear model is CPU work, as that model is."""
    linear = stage.settings.get("training", {}).get("model") == "linear"
    return "corpus" if linear else KINDS[stage.kind].resource_class


def step_for(stage: Stage) -> Step:
    kind = KINDS[stage.kind]
    return Step(stage, kind.module, kind.layout.startswith("a task a"), together=stage.kind == "trial")
