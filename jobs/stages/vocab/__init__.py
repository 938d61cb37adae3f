"""An encoder with a corpus's terms as tokens of their own."""

from sarto.configs.schema.vocab import Vocab
from sarto.jobs.stages import shard, terms
from sarto.jobs.stages.graph import Graph
from sarto.jobs.stages.token_kind import TokenKind
from sarto.jobs.stages.vocab.report import Vocabularies
from sarto.jobs.store.manifest import StoreEntry
from sarto.jobs.store.stage import Labels, Stage


class VocabKind(TokenKind[Vocab]):
    name, setting, settings, chapter = "vocab", "vocab", Vocab, Vocabularies()

    def describe(self, entry: StoreEntry) -> str:
        return f"Given new tokens from a corpus, with `new_terms` {entry.manifest['settings']['new_terms']}."


KIND = VocabKind()


def add(graph: Graph, name: str, start: Stage, vocab: Vocab) -> Stage:
    inputs = {
        "encoder": start,
        "terms": terms.add(graph, vocab.corpus),
        "corpus": shard.add(graph, vocab.corpus),
    }
    labels = Labels(encoder=name, corpus=vocab.corpus, bytes=start.labels["bytes"])
    return graph.add(KIND.stage(f"vocab/{name}", vocab, vocab.identity("corpus"), inputs, labels))
