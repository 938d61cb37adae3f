"""The shard stage: a corpus's files to clean, distinct sentences in Arrow shards, with a held-out split."""

from sarto.configs.corpus import Corpus
from sarto.corpus.pool import Pool
from sarto.corpus.sharding import read_corpus, shard_corpus
from sarto.jobs.work import Work


def share(work: Work) -> None:
    pool = Pool(work.monitor, work.allocation.cpus, work.allocation.rank, work.allocation.ranks)
    read_corpus(_corpus(work), work.settings["fingerprint"], work.scratch, pool)


def run(work: Work) -> None:
    pool = Pool(work.monitor, work.allocation.cpus)
    shard_corpus(_corpus(work), work.settings["fingerprint"], work.scratch, pool)


def _corpus(work: Work) -> Corpus:
    return Corpus.model_validate(
        {name: value for name, value in work.settings.items() if name != "fingerprint"}
    )
