"""A corpus, or a task's texts, to sequences of an encoder's ids."""

from collections.abc import Mapping

from sarto.configs.schema.pretrain import Pretrain
from sarto.configs.schema.section import Section
from sarto.corpus.text.trim import trim
from sarto.jobs.stages import shard, task
from sarto.jobs.stages.graph import Graph
from sarto.jobs.stages.kind import ShardedKind
from sarto.jobs.stages.script_outputs import awaits_scripts
from sarto.jobs.store.manifest import Input
from sarto.jobs.store.stage import Labels, Stage
from sarto.jobs.store.store import Store

_BYTES_A_TOKEN = 4.5
_BYTES_A_SENTENCE = 190


class TokenizeSettings(Section):
    """Those of an encoder's `pretrain` that shape the sequences."""

    splits: tuple[str, ...] = ("train",)
    max_chars: int | None = None
    max_length: int = 512
    join_sentences: bool = False


class TokenizeKind(ShardedKind[TokenizeSettings]):
    name, settings = "tokenize", TokenizeSettings
    disk, reusable = (1.2, 0), True
    imports = ("sarto.jobs.encoders.sentencepiece_bpe", f"{__name__}.stage")

    def part_used(self, stage: Stage, role: str, read: Input, store: Store) -> object:
        """Of a task, only the texts. Its labels can change."""
        if role == "task" and (folder := store.as_read(read)):
            from sarto.corpus.labelled.folder import open_task

            data = open_task(folder)
            return [(split, data.texts(split)) for split in data.splits]
        return super().part_used(stage, role, read, store)


KIND = TokenizeKind()


def guess_size(stage: Stage, stages: Mapping[str, Stage]) -> tuple[float, float]:
    """The tokens and sequences to train on, before there is a tokenizer. A task's texts can be counted."""
    settings, size = KIND.read(stage), stage.labels["bytes"]
    texts, marks = size / _BYTES_A_SENTENCE, 0.0
    if "task" in stage.inputs and not awaits_scripts(source := stages[stage.inputs["task"]]):
        from sarto.jobs.stages.task.stage import check_task

        splits = check_task(task.KIND.read(source))[0]
        rows = (row for split in settings.splits for row in splits.get(split, ()))
        sizes = [len(trim(text, settings.max_chars).encode()) for row in rows for text in row.texts]
        size, texts, marks = sum(sizes), len(sizes), 2 * len(sizes)
    tokens = size / _BYTES_A_TOKEN + marks
    return tokens, tokens / settings.max_length if settings.join_sentences else texts


def add(graph: Graph, name: str, encoder: Stage, pretrain: Pretrain) -> Stage:
    if pretrain.corpus:
        role, text = "corpus", shard.add(graph, pretrain.corpus)
    else:
        role, text = "task", task.add(graph, str(pretrain.task))
    own = TokenizeSettings.model_fields
    settings = TokenizeSettings(**{setting: getattr(pretrain, setting) for setting in own})
    inputs, labels = {"encoder": encoder, role: text}, text.labels | Labels(encoder=name)
    return graph.add(KIND.stage(f"tokenize/{name}", settings, settings.identity(), inputs, labels))
