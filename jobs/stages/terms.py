"""The `terms` stage: a corpus's words, scored by TF-IDF."""

from sarto.corpus.pool import Pool
from sarto.corpus.shards.folder import open_corpus
from sarto.corpus.terms.scoring import count_shards, score_terms
from sarto.jobs.runtime.context import Context


def share(context: Context) -> None:
    """One array worker's shards."""
    pool = Pool(context.monitor, context.allocation.cpus, context.allocation.rank, context.allocation.ranks)
    count_shards(open_corpus(context.inputs["corpus"]), context.scratch, pool)


def run(context: Context) -> None:
    pool = Pool(context.monitor, context.allocation.cpus)
    score_terms(open_corpus(context.inputs["corpus"]), context.out, context.scratch, pool)
