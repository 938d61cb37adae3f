"""`NAME@STEP`: one of a pretraining's `keep_steps`, as an encoder.

It runs in the pretraining's job, where it only links files. A step that the pretraining did not keep is
trained again, so `keep_steps` can change at any time without redoing what follows from the final model.
"""

from collections.abc import Iterable, Mapping

from sarto.configs.schema.pretrain import Pretrain
from sarto.configs.schema.section import Section
from sarto.jobs.stages.graph import Graph
from sarto.jobs.stages.imports import PRETRAINING
from sarto.jobs.stages.kind import StageKind
from sarto.jobs.store.manifest import StoreEntry
from sarto.jobs.store.stage import Labels, Stage
from sarto.jobs.store.store import Store


class KeptStepSettings(Section):
    pretrain: Pretrain
    step: int


class KeptStepKind(StageKind[KeptStepSettings]):
    name, settings = "kept_step", KeptStepSettings
    resource_class, layout, together, joins = "pretrain", "a task a rank", True, "pretraining"
    disk, reusable = (1, 0), True
    imports = PRETRAINING

    def width(self, stage: Stage) -> int:
        return self.read(stage).pretrain.batch_size

    def estimate(self, stage: Stage, stages: Mapping[str, Stage], store: Store, ranks: int) -> str | None:
        from sarto.jobs.stages.pretrain.lengthening import has_missed

        if has_missed(stages[stage.inputs["pretraining"]], step := self.read(stage).step, store):
            return f"the pretraining did not keep this step, so it is repeated up to step {step:,}"
        return None

    def changes(self, earlier: Stage, stage: Stage) -> Iterable[str]:
        """Its settings are its pretraining's, which tells of them."""
        return ()

    def describe(self, entry: StoreEntry) -> str:
        from sarto.jobs.stages.pretrain import KIND as PRETRAIN

        pretraining = entry.input("pretraining")
        whole = PRETRAIN.describe(pretraining) if pretraining else "Trained as a masked language model."
        return f"{whole} This is the model after step {entry.manifest['settings']['step']:,} of that."


KIND = KeptStepKind()


def add(graph: Graph, name: str, pretraining: Stage, pretrain: Pretrain, step: int) -> Stage:
    inputs = {role: graph.named[read] for role, read in pretraining.inputs.items()}
    labels = pretraining.labels | Labels(encoder=f"{name}@{step}")
    settings = KeptStepSettings(pretrain=pretrain, step=step)
    # Under its pretraining's name, it gets the same resources, and `--redo` takes both.
    path = f"{pretraining.name}/step-{step}"
    stage = KIND.stage(path, settings, step, inputs | {"pretraining": pretraining}, labels)
    return graph.add(stage, f"encoders/{name}@{step}")
