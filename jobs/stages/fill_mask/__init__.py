"""How well encoders guess masked words."""

from sarto.configs.schema.vocab import FillMask
from sarto.jobs.stages import pretrain, shard, terms
from sarto.jobs.stages.fill_mask.report import FillMaskTests
from sarto.jobs.stages.graph import Graph
from sarto.jobs.stages.imports import ENCODER
from sarto.jobs.stages.kind import StageKind
from sarto.jobs.store.stage import Labels


class FillMaskKind(StageKind[FillMask]):
    name, settings, chapter = "fill_mask", FillMask, FillMaskTests()
    resource_class, reusable = "finetune", True
    imports = (*ENCODER, f"{__name__}.stage")

    def plan(self, graph: Graph) -> None:
        for name, test in graph.recipe.fill_mask.items():
            inputs = {"corpus": shard.add(graph, test.corpus), "terms": terms.add(graph, test.corpus)}
            inputs |= {f"encoder.{n}": pretrain.add_encoder(graph, e) for n, e in enumerate(test.encoders)}
            labels = Labels(fill_mask=name, corpus=test.corpus, encoders=list(test.encoders))
            stage = self.stage(f"fill_mask/{name}", test, test.identity("corpus", "encoders"), inputs, labels)
            graph.add(stage, stage.name)


KIND = FillMaskKind()
