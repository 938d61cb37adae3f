"""The job of `sarto doctor`: each rank tries what pretraining will need."""

from sarto.configs.schema.section import Section
from sarto.jobs.stages import shard, trial
from sarto.jobs.stages.kind import StageKind
from sarto.jobs.store.stage import Stage

_LARGE = 10**12


class DoctorKind(StageKind[Section]):
    name, settings = "doctor", Section
    resource_class, layout = "pretrain", "a task a rank"

    def width(self, stage: Stage) -> int:
        return _LARGE


KIND = DoctorKind()


def largest_stages() -> list[Stage]:
    """For each resource class, one that would take all of it. They are for sizing, and cannot run."""
    return [
        Stage(str(kind.resource_class), kind.name, "", {}, labels={"bytes": _LARGE}, size=_LARGE)
        for kind in (shard.KIND, KIND, trial.KIND)
    ]
