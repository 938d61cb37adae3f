"""Masked-language-model training on DeepSpeed's engine, one process a rank."""

from collections.abc import Mapping

from sarto.configs.schema.pretrain import Pretrain
from sarto.jobs.stages import base, tokenize, vocab
from sarto.jobs.stages.graph import Graph
from sarto.jobs.stages.kind import StageKind
from sarto.jobs.stages.pretrain.estimate import estimate_pretraining
from sarto.jobs.stages.pretrain.report import Pretraining
from sarto.jobs.store.manifest import StoreEntry
from sarto.jobs.store.stage import Labels, Stage
from sarto.jobs.store.store import Store


class PretrainKind(StageKind[Pretrain]):
    name, settings, chapter = "pretrain", Pretrain, Pretraining()
    resource_class, layout = "pretrain", "a task a rank"
    disk = (1, 9)  # It holds two checkpoints for a moment, each with the weights and AdamW's two moments.

    def plan(self, graph: Graph) -> None:
        for name in graph.recipe.encoders:
            add_encoder(graph, name)

    def width(self, stage: Stage) -> int:
        """Each rank gets at least one sequence of a batch."""
        return self.read(stage).batch_size

    def estimate(self, stage: Stage, stages: Mapping[str, Stage], store: Store, ranks: int) -> str:
        return estimate_pretraining(stage, self.read(stage), stages[stage.inputs["tokens"]], store, ranks)

    def describe(self, entry: StoreEntry) -> str:
        settings, tokens = entry.manifest["settings"], entry.input("tokens")
        splits = " and ".join(settings.get("splits", ["train"]))
        text = f"a task's {splits} texts" if tokens and tokens.input("task") else "a corpus"
        names = ("max_steps" if settings.get("max_steps") else "epochs", "batch_size", "lr", "max_length")
        given = "".join(f", `{name}` {settings[name]}" for name in names if settings.get(name))
        return f"Trained further as a masked language model on {text}{given}."


KIND = PretrainKind()


def add_encoder(graph: Graph, name: str) -> Stage:
    """The last of an encoder's stages: its base, its new terms and its pretraining."""
    encoder = graph.recipe.encoders[name]
    stage = (
        add_encoder(graph, encoder.base) if encoder.base in graph.recipe.encoders else base.add(graph, name)
    )
    if encoder.vocab:
        stage = vocab.add(graph, name, stage, encoder.vocab)
    if encoder.pretrain:
        stage = _pretrained(graph, name, stage, encoder.pretrain)
    return graph.add(stage, f"encoders/{name}")


def _pretrained(graph: Graph, name: str, start: Stage, pretrain: Pretrain) -> Stage:
    pretrain = graph.with_precision(pretrain, "pretrain", f"pretrain/{name}")
    # Pretraining leaves a tokenizer as it is, so tokenising need not wait for any.
    tokenizer = start
    while tokenizer.kind == KIND.name:
        tokenizer = graph.named[tokenizer.inputs["encoder"]]
    tokens = tokenize.add(graph, name, tokenizer, pretrain)
    identity = pretrain.identity("corpus", "task", *(["epochs"] if pretrain.max_steps else []))
    labels = tokens.labels | Labels(bytes=start.labels["bytes"])
    return KIND.stage(f"pretrain/{name}", pretrain, identity, {"encoder": start, "tokens": tokens}, labels)
