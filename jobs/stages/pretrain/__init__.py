"""Masked-language-model training on DeepSpeed's engine, one process a rank."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from sarto.configs.records import find_record
from sarto.configs.schema.pretrain import Pretrain, split_step
from sarto.configs.units import format_roughly
from sarto.corpus.records import TokensRecord
from sarto.jobs.stages import base, from_scratch, kept_step, tokenize, trim, vocab
from sarto.jobs.stages.graph import Graph
from sarto.jobs.stages.imports import PRETRAINING
from sarto.jobs.stages.kind import StageKind
from sarto.jobs.stages.pretrain import lengthening
from sarto.jobs.stages.pretrain.record import SpeedRecord
from sarto.jobs.stages.pretrain.report import Pretraining
from sarto.jobs.stages.pretrain.timetable import Timetable
from sarto.jobs.store.manifest import StoreEntry
from sarto.jobs.store.stage import Labels, Stage
from sarto.jobs.store.store import Store

_SETS_THE_SPEED = ("precision", "max_length", "join_sentences")


class PretrainKind(StageKind[Pretrain]):
    name, settings, chapter = "pretrain", Pretrain, Pretraining()
    resource_class, layout = "pretrain", "a task a rank"
    reusable = True
    disk = (1, 9)  # It holds two checkpoints for a moment, each with the weights and AdamW's two moments.
    imports = PRETRAINING

    def plan(self, graph: Graph) -> None:
        for name in graph.recipe.encoder_names():
            add_encoder(graph, name)

    def check(self, stage: Stage) -> Sequence[str]:
        settings = self.read(stage)
        if settings.schedule != "wsd" or not settings.warmup_ratio:
            return ()
        return [
            f"{stage.name}: with `warmup_ratio`, a longer run has a longer warm-up, and so starts over. "
            "Give `warmup_steps` instead, to be able to continue this one."
        ]

    def width(self, stage: Stage) -> int:
        """Each rank gets at least one sequence of a batch."""
        return self.read(stage).batch_size

    def estimate(self, stage: Stage, stages: Mapping[str, Stage], store: Store, ranks: int) -> str:
        """With a time too, where this workspace has seen its like."""
        steps, total, counted = self._size(stage, stages, store)
        seconds = self.seconds(stage, stages, store, ranks)
        time = f", {format_roughly(seconds)} at its last speed here" if seconds else ""
        basis = "" if counted else " (guessed from the size of the text)"
        work = f"{steps:,} steps, {total:,} tokens{basis}{time}"
        return ". ".join(filter(None, [work, lengthening.explain(stage, store)]))

    def seconds(self, stage: Stage, stages: Mapping[str, Stage], store: Store, ranks: int) -> float | None:
        speed = _speed_of_a_rank(stage, store)
        return self._size(stage, stages, store)[1] / speed / ranks if speed else None

    def _size(self, stage: Stage, stages: Mapping[str, Stage], store: Store) -> tuple[int, int, bool]:
        """Its steps and tokens, and whether those were counted or guessed."""
        settings, tokenized = self.read(stage), stages[stage.inputs["tokens"]]
        counts: TokensRecord | None = find_record(store.folder(tokenized) / "tokens.json")
        if counts:
            weighted = [
                (settings.domain_weights.get(name, 1), d["train"]) for name, d in counts["domains"].items()
            ]
            tokens = sum(weight * train["tokens"] for weight, train in weighted)
            sequences = sum(weight * train["sequences"] for weight, train in weighted)
        else:
            tokens, sequences = tokenize.guess_size(tokenized, stages)
        timetable = Timetable(settings, max(1, math.ceil(sequences)))
        return timetable.steps, round(tokens * timetable.steps / timetable.epoch_steps), bool(counts)

    def changes(self, earlier: Stage, stage: Stage) -> Iterable[str]:
        """A setting that is not in the key, such as `keep_steps`, is no reason to run again."""
        keyed = self.read(earlier).identity() | self.read(stage).identity()
        settings = {name: value for name, value in stage.settings.items() if name in keyed}
        return super().changes(earlier, replace(stage, settings=settings))

    def describe(self, entry: StoreEntry) -> str:
        settings, tokens = entry.manifest["settings"], entry.input("tokens")
        splits = " and ".join(settings.get("splits", ["train"]))
        text = f"a task's {splits} texts" if tokens and tokens.input("task") else "a corpus"
        names = ["max_steps" if settings.get("max_steps") else "epochs", "batch_size", "lr", "max_length"]
        names += ["schedule"] * (settings.get("schedule") != "linear")
        names += ["mask_probability", "final_mask_probability"] * bool(settings.get("final_mask_probability"))
        given = "".join(f", `{name}` {settings[name]}" for name in names if settings.get(name))
        given += ", masking whole words" * bool(settings.get("whole_word_masking"))
        return f"Trained further as a masked language model on {text}{given}."


KIND = PretrainKind()


def add_encoder(graph: Graph, reference: str) -> Stage:
    """The last of an encoder's stages, or for `NAME@STEP`, that kept step."""
    name, step = split_step(reference)
    if step is not None:
        pretraining = add_encoder(graph, name)
        return kept_step.add(graph, name, pretraining, KIND.read(pretraining), step)
    encoder = graph.recipe.encoders[name]
    derived = encoder.base in graph.recipe.encoder_names()
    stage = add_encoder(graph, encoder.base) if derived else base.add(graph, name)
    if encoder.scratch:
        stage = from_scratch.add(graph, name, stage, encoder.scratch)
    if encoder.trim:
        stage = trim.add(graph, name, stage, encoder.trim)
    if encoder.vocab:
        stage = vocab.add(graph, name, stage, encoder.vocab)
    if encoder.pretrain:
        stage = _pretrained(graph, name, stage, encoder.pretrain)
    return graph.add(stage, f"encoders/{name}")


def _pretrained(graph: Graph, name: str, start: Stage, pretrain: Pretrain) -> Stage:
    pretrain = graph.with_precision(pretrain, "pretrain", f"pretrain/{name}")
    # Pretraining leaves a tokenizer as it is, so tokenising need not wait for any.
    tokenizer = start
    while tokenizer.kind in (KIND.name, kept_step.KIND.name):
        tokenizer = graph.named[tokenizer.inputs["encoder"]]
    tokens = tokenize.add(graph, name, tokenizer, pretrain)
    identity = pretrain.identity("corpus", "task", *(["epochs"] if pretrain.max_steps else []))
    labels = tokens.labels | Labels(bytes=start.labels["bytes"])
    stage = KIND.stage(f"pretrain/{name}", pretrain, identity, {"encoder": start, "tokens": tokens}, labels)
    family = lengthening.family(pretrain)
    return replace(stage, family=family, size=lengthening.length(pretrain)) if family else stage


def _speed_of_a_rank(stage: Stage, store: Store) -> float | None:
    """Tokens a second in the latest pretraining of the same model, at the same precision and length."""
    speeds, encoder = [], stage.reads["encoder"].split("/")[1]
    for file in store.path.glob("pretrain/*/record/speed.json"):
        manifest = store.manifest(f"pretrain/{file.parts[-3]}")
        speed: SpeedRecord | None = find_record(file)
        if manifest and speed and manifest["inputs"]["encoder"]["key"] == encoder:
            alike = all(manifest["settings"][name] == stage.settings[name] for name in _SETS_THE_SPEED)
            speeds += [(manifest["published"], speed["tokens_per_second"] / speed["ranks"])] * alike
    return max(speeds)[1] if speeds else None
