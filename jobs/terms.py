"""The `terms` stage: a corpus's words, scored by TF-IDF."""

from sarto.corpus.pool import Pool
from sarto.corpus.shards import open_corpus
from sarto.corpus.terms.scoring import count_shards, score_terms
from sarto.jobs.work import Work


def share(work: Work) -> None:
    """One array worker's shards."""
    pool = Pool(work.monitor, work.allocation.cpus, work.allocation.rank, work.allocation.ranks)
    count_shards(open_corpus(work.inputs["corpus"]), work.scratch, pool)


def run(work: Work) -> None:
    pool = Pool(work.monitor, work.allocation.cpus)
    score_terms(open_corpus(work.inputs["corpus"]), work.out, work.scratch, pool)
