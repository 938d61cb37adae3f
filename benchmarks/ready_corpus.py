"""Text shards from sentences that need no shard stage, for benchmarks and tests of the stages after it."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import pyarrow as pa

from sarto.configs.records import write_record
from sarto.corpus.records import SPLITS
from sarto.corpus.shards.folder import RECORD, SCHEMA, TextCorpus, open_corpus, write_shard

Domains = Mapping[str, Sequence[Sequence[str]]]


def write_corpus(folder: Path, train: Domains, held_out: Domains | None = None) -> TextCorpus:
    """Store sentences as they are, given as `{domain: [document, ...]}` with a document a list of them."""
    entries, first = [], 0
    for split, domains in zip(SPLITS, (train, held_out or {}), strict=True):
        for number, (domain, documents) in enumerate(domains.items()):
            ids = [first + index for index, document in enumerate(documents) for _ in document]
            if texts := [sentence for document in documents for sentence in document]:
                batch = pa.record_batch([ids, texts], schema=SCHEMA)
                entries.append(write_shard(folder, f"{number:05}", domain, split, [batch]))
            first += len(documents)
    names = (*train, *(held_out or {}))
    write_record(folder / RECORD, {"domains": {name: {} for name in names}, "shards": entries})
    return open_corpus(folder)
