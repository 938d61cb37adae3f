"""A corpus, or a task's texts, to sequences of an encoder's ids."""

from sarto.configs.schema.pretrain import Pretrain
from sarto.configs.schema.section import Section
from sarto.jobs.stages import shard, task
from sarto.jobs.stages.graph import Graph
from sarto.jobs.stages.kind import ShardedKind
from sarto.jobs.store.stage import Labels, Stage


class TokenizeSettings(Section):
    """Those of an encoder's `pretrain` that shape the sequences."""

    splits: tuple[str, ...] = ("train",)
    max_chars: int | None = None
    max_length: int = 512
    join_sentences: bool = False


class TokenizeKind(ShardedKind[TokenizeSettings]):
    name, settings = "tokenize", TokenizeSettings
    disk = (1.2, 0)


KIND = TokenizeKind()


def add(graph: Graph, name: str, encoder: Stage, pretrain: Pretrain) -> Stage:
    if pretrain.corpus:
        role, text = "corpus", shard.add(graph, pretrain.corpus)
    else:
        role, text = "task", task.add(graph, str(pretrain.task))
    own = TokenizeSettings.model_fields
    settings = TokenizeSettings(**{setting: getattr(pretrain, setting) for setting in own})
    inputs, labels = {"encoder": encoder, role: text}, text.labels | Labels(encoder=name)
    return graph.add(KIND.stage(f"tokenize/{name}", settings, settings.identity(), inputs, labels))
