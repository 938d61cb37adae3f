"""An encoder's `scratch`: a new tokenizer of its base's type, and random weights in its base's shape."""

from sarto.configs.records import read_record
from sarto.configs.schema.vocab import Scratch
from sarto.jobs.stages import shard
from sarto.jobs.stages.from_scratch.report import RECORD, NewEncoders, ScratchRecord
from sarto.jobs.stages.graph import Graph
from sarto.jobs.stages.token_kind import TokenKind
from sarto.jobs.store.manifest import StoreEntry
from sarto.jobs.store.stage import Labels, Stage


class FromScratchKind(TokenKind[Scratch]):
    # The store has a `scratch` folder of its own, beside those of the kinds.
    name, setting, settings, chapter = "from_scratch", "scratch", Scratch, NewEncoders()
    keeps_weights = False

    def describe(self, entry: StoreEntry) -> str:
        record: ScratchRecord = read_record(entry.folder / RECORD)
        return (
            f"Started from random weights in that shape, with a new {record['model']} tokenizer of "
            f"{record['tokens']['after']:,} tokens trained on a corpus. It has none of the base's weights."
        )


KIND = FromScratchKind()


def add(graph: Graph, name: str, start: Stage, scratch: Scratch) -> Stage:
    inputs = {"encoder": start, "corpus": shard.add(graph, scratch.corpus)}
    labels = Labels(encoder=name, corpus=scratch.corpus, bytes=start.labels["bytes"])
    return graph.add(KIND.stage(f"scratch/{name}", scratch, scratch.identity("corpus"), inputs, labels))
