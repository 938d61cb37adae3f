"""The shard stage: a corpus's files to clean, distinct sentences in Arrow shards, with a held-out split."""

from sarto.configs.schema.corpus import Corpus
from sarto.corpus.pool import Pool
from sarto.corpus.shards.sharding import read_corpus, shard_corpus
from sarto.jobs.runtime.context import Context


def share(context: Context) -> None:
    pool = Pool(context.monitor, context.allocation.cpus, context.allocation.rank, context.allocation.ranks)
    read_corpus(_corpus(context), context.settings["fingerprint"], context.scratch, pool)


def run(context: Context) -> None:
    pool = Pool(context.monitor, context.allocation.cpus)
    shard_corpus(_corpus(context), context.settings["fingerprint"], context.scratch, pool)


def _corpus(context: Context) -> Corpus:
    return Corpus.model_validate(
        {name: value for name, value in context.settings.items() if name != "fingerprint"}
    )
