"""A corpus's words, scored by TF-IDF."""

from sarto.configs.schema.section import Section
from sarto.jobs.runtime.context import Context
from sarto.jobs.stages import shard
from sarto.jobs.stages.graph import Graph
from sarto.jobs.stages.kind import ShardedKind
from sarto.jobs.store.stage import Stage


class TermsKind(ShardedKind[Section]):
    name, settings = "terms", Section
    imports = ("sarto.corpus.terms.scoring", "sklearn.feature_extraction.text")

    def share(self, context: Context[Section]) -> None:
        from sarto.corpus.shards.folder import open_corpus
        from sarto.corpus.terms.scoring import count_shards

        count_shards(open_corpus(context.inputs["corpus"]), context.scratch, context.pool)

    def run(self, context: Context[Section]) -> None:
        from sarto.corpus.shards.folder import open_corpus
        from sarto.corpus.terms.scoring import score_terms

        score_terms(open_corpus(context.inputs["corpus"]), context.out, context.scratch, context.pool)


KIND = TermsKind()


def add(graph: Graph, name: str) -> Stage:
    corpus = shard.add(graph, name)
    stage = KIND.stage(f"terms/{name}", Section(), {}, {"corpus": corpus}, corpus.labels)
    return graph.add(stage, stage.name)
