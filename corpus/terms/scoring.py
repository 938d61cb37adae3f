"""TF-IDF over a whole corpus: shards are counted apart, then added up one partition of the words at a time.

No step holds all distinct words, so memory does not grow with the vocabulary. Scores are exact.
"""

from collections import Counter
from functools import partial
from pathlib import Path
from typing import TypedDict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sarto.corpus.pool import Pool, pulse
from sarto.corpus.records import TermsRecord
from sarto.corpus.shards.folder import Shard, TextCorpus, read_batches, write_batches
from sarto.corpus.terms.counting import SCHEMA, add_up, count_words
from sarto.corpus.terms.filters import detect_languages, reasons_to_leave_out
from sarto.corpus.terms.scored import write_terms
from sarto.corpus.text.scanning import unsliced

_PARTITION_BYTES = 256 << 20
_MOST_PARTITIONS = 512
_LISTED = 500_000
_ROWS_BEFORE_ADDING = 1_000_000


class _Counted(TypedDict):
    files: list[str]
    passages: int


class _Merged(TypedDict):
    files: list[str]
    words: int
    distinct_words: int


def count_shards(corpus: TextCorpus, scratch: Path, pool: Pool) -> dict[str, _Counted]:
    """Count the pool's share of the training shards. Held-out text has no say in the terms."""
    count = partial(_count, scratch, _partitions(corpus))
    return pool.run(count, {shard.name: shard for shard in corpus.shards()}, scratch, "count")


def score_terms(corpus: TextCorpus, out: Path, scratch: Path, pool: Pool) -> None:
    """Count what is not counted yet, and write the best words."""
    counted = count_shards(corpus, scratch, pool)
    passages = sum(record["passages"] for record in counted.values())
    files = {
        domain: [scratch / counted[shard.name]["files"][0] for shard in corpus.shards(domain=domain)]
        for domain in corpus.domains
    }
    jobs = {f"{number:03}": number for number in range(_partitions(corpus))}
    merged = pool.run(partial(_merge, scratch, files, passages), jobs, scratch, "merge").values()

    partitions = (pa.Table.from_batches(read_batches(scratch / record["files"][0])) for record in merged)
    table = next(partitions)
    for partition in partitions:
        table = _best(pa.concat_tables([table, partition]))
        pool.watcher.check()
    languages = detect_languages(
        pa.table({"word": table["word"], "count": table[f"count.{domain}"]}) for domain in corpus.domains
    )
    reasons = reasons_to_leave_out(table, languages)
    table = table.drop_columns(["cut", "dotted"]).add_column(4, "left_out", pa.array(reasons, pa.string()))
    summary: TermsRecord = {
        "domains": corpus.domains,
        "passages": passages,
        "words": sum(record["words"] for record in merged),
        "distinct_words": sum(record["distinct_words"] for record in merged),
        "listed": len(table),
        "languages": languages,
        "left_out": dict(Counter(filter(None, reasons)).most_common()),
    }
    write_terms(out, table, summary)


def _partitions(corpus: TextCorpus) -> int:
    return min(1 + sum(shard.bytes for shard in corpus.shards()) // _PARTITION_BYTES, _MOST_PARTITIONS)


def _count(scratch: Path, partitions: int, shard: Shard) -> _Counted:
    """Write a shard's counts, with one record batch for each partition."""
    table, passages = count_words(batch["text"] for batch in shard.batches())
    partition = _hash(table["word"].combine_chunks()) % partitions
    batch = _as_batch(table.take(np.argsort(partition, kind="stable")))
    ends = np.cumsum(np.bincount(partition, minlength=partitions))
    file = f"count/{shard.name}.arrow"
    parts = (batch[start:end] for start, end in zip([0, *ends], ends, strict=False))
    write_batches(scratch / file, SCHEMA, parts)
    return {"files": [file], "passages": passages}


def _merge(scratch: Path, files: dict[str, list[Path]], passages: int, partition: int) -> _Merged:
    """Write the best words of one partition, from the shards' counts by domain."""
    domains = {name: _add_files(own, partition) for name, own in files.items()}
    total = add_up(pa.concat_tables(domains.values()))
    idf = 1 + np.log((1 + passages) / (1 + total["passages"].to_numpy()))
    scored = total.add_column(1, "score", pa.array(idf * total["weight"].to_numpy()))
    best = _best(scored.drop_columns("weight").append_column("idf", pa.array(idf)))
    for name, own in domains.items():
        rows = pc.index_in(best["word"], own["word"].combine_chunks())
        count, weight = (own[column].take(rows).fill_null(0) for column in ("count", "weight"))
        best = best.append_column(f"count.{name}", count)
        best = best.append_column(f"score.{name}", pc.multiply(weight, best["idf"]))
    batch = _as_batch(best.drop_columns("idf"))
    file = f"merge/{partition:03}.arrow"
    write_batches(scratch / file, batch.schema, [batch])
    return {"files": [file], "words": int(total["count"].to_numpy().sum()), "distinct_words": len(total)}


def _add_files(files: list[Path], partition: int) -> pa.Table:
    total, added = SCHEMA.empty_table(), 0
    for file in files:
        with pa.OSFile(str(file)) as source:
            batch = pa.ipc.open_file(source).get_batch(partition)
        total = pa.concat_tables([total, pa.Table.from_batches([batch])])
        if len(total) > 2 * added + _ROWS_BEFORE_ADDING:
            total = add_up(total)
            added = len(total)
            pulse()
    return add_up(total)


def _best(table: pa.Table) -> pa.Table:
    return table.take(pc.sort_indices(table, [("score", "descending"), ("word", "ascending")])[:_LISTED])


def _as_batch(table: pa.Table) -> pa.RecordBatch:
    """An empty table too gives one."""
    return pa.record_batch([column.combine_chunks() for column in table.columns], schema=table.schema)


def _hash(words: pa.StringArray) -> np.ndarray:
    """A number for each word that is the same in every process. Anagrams share theirs, which does no harm."""
    if not len(words):
        return np.zeros(0, np.int64)
    data, offsets = unsliced(words)
    sums = np.add.reduceat(data.astype(np.uint32) ** 3, offsets[:-1], dtype=np.uint32)
    return np.asarray((sums * np.uint32(2654435761)) >> 16, np.int64)
