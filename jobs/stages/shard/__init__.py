"""A corpus's files to clean, distinct sentences in Arrow shards, with a held-out split."""

from collections.abc import Iterable

from pydantic import Field

from sarto.configs.errors import placed
from sarto.configs.schema.corpus import Corpus
from sarto.configs.schema.recipe import Recipe
from sarto.configs.schema.site import Site
from sarto.corpus.readers import check_corpus
from sarto.corpus.shards.sources import survey
from sarto.jobs.runtime.context import Context
from sarto.jobs.stages import script_outputs
from sarto.jobs.stages.graph import Found, Graph
from sarto.jobs.stages.kind import ShardedKind
from sarto.jobs.stages.shard import excluded_tasks
from sarto.jobs.stages.shard.report import Corpora
from sarto.jobs.store.run import Run
from sarto.jobs.store.stage import Stage


class ShardSettings(Corpus):
    fingerprint: str
    """Of the files as they were at submission."""
    excluded: dict[str, excluded_tasks.ExcludedTask] = Field(default_factory=dict)


class ShardKind(ShardedKind[ShardSettings]):
    name, settings, chapter = "shard", ShardSettings, Corpora()
    finds_by = ("corpora", "tasks")
    imports = ("sarto.corpus.shards.sharding",)

    def find(self, recipe: Recipe, site: Site, runs: Iterable[Run]) -> dict[str, Found]:
        found: dict[str, Found] = {}
        for name, corpus in recipe.corpora.items():
            with placed(f"corpora.{name}"):
                if promised := script_outputs.find(corpus.domains, guess=script_outputs.UNKNOWN_TEXT_BYTES):
                    found[name] = promised
                    continue
                files = survey(corpus)
            found[name] = Found(files.fingerprint, files.bytes)
        return found | excluded_tasks.find(recipe)

    def find_late(self, settings: ShardSettings) -> ShardSettings:
        return settings.model_copy(update={"fingerprint": survey(settings).fingerprint})

    def plan(self, graph: Graph) -> None:
        for name in graph.recipe.corpora:
            add(graph, name)

    def disk_for(self, stage: Stage) -> tuple[float, float]:
        return 1.1, 2.4 if stage.settings.get("near_duplicates") else 1.2

    def check(self, stage: Stage) -> list[str]:
        """Read the start of a few files of each domain, to refuse a bad one early."""
        corpus, warnings = self.read(stage), []
        with placed(key := f"corpora.{stage.labels['corpus']}"):
            for name, listing in survey(corpus).domains.items():
                with placed(f"domain {name}"):
                    warnings += check_corpus(listing.files, corpus)
        return [f"{key}: {warning}" for warning in warnings]

    def share(self, context: Context[ShardSettings]) -> None:
        from sarto.corpus.shards.sharding import read_corpus

        texts = excluded_tasks.texts(context.settings.excluded, context.inputs)
        read_corpus(context.settings, context.settings.fingerprint, context.scratch, context.pool, texts)

    def run(self, context: Context[ShardSettings]) -> None:
        from sarto.corpus.shards.sharding import shard_corpus

        texts = excluded_tasks.texts(context.settings.excluded, context.inputs)
        shard_corpus(context.settings, context.settings.fingerprint, context.scratch, context.pool, texts)


KIND = ShardKind()


def add(graph: Graph, name: str) -> Stage:
    corpus, found = graph.recipe.corpora[name], graph.found[KIND.name][name]
    excluded, inputs = excluded_tasks.plan(graph, corpus, graph.found[KIND.name])
    settings = ShardSettings.model_construct(
        **dict(corpus), fingerprint=str(found.identity), excluded=excluded
    )
    digests = sorted({task.digest for task in excluded.values()})
    identity = [corpus.identity("domains", "exclude_tasks"), found.identity, *digests]
    stage = KIND.stage(f"shard/{name}", settings, identity, inputs, {"corpus": name, "bytes": found.bytes})
    return graph.add(script_outputs.attach(graph, stage, found), f"corpora/{name}")
