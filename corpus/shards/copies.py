"""Which rows of the staged shards are kept, and which of those may be held out."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from sarto.configs.schema.corpus import Corpus
from sarto.corpus.overlap.near_copies import NearCopies, later_passages, similar_sentences
from sarto.corpus.overlap.sketches import Sketch
from sarto.corpus.pool import Pool
from sarto.corpus.shards.folder import read_batches
from sarto.corpus.shards.staging import StagedShard
from sarto.corpus.text import duplicates

_THINNED = "thinned"


@dataclass(frozen=True)
class _Exact:
    """A search for exact copies, as it bears on one shard."""

    index: duplicates.Index
    copies: list[Path]

    def originals(self) -> np.ndarray:
        return duplicates.originals(self.index, self.copies)


@dataclass(frozen=True)
class SiftedShard:
    """A staged shard, with all that says which of its rows are copies. Its methods give a flag a row."""

    name: str
    domain: str
    text: Path
    deduplicate: bool
    exact: _Exact
    near: NearCopies | None = None
    """The passages that are like an earlier one."""
    exact_after: _Exact | None = None
    """Among the other rows. A sentence must not be lost because its first copy was in such a passage."""
    similar: NearCopies | None = None
    """The sentences that are kept, and are like another that is."""

    def documents(self) -> np.ndarray:
        return np.concatenate([batch["document"].to_numpy() for batch in read_batches(self.text)])

    def texts(self) -> pa.ChunkedArray:
        return pa.Table.from_batches(read_batches(self.text))["text"]

    def kept(self) -> np.ndarray:
        if self.deduplicate:
            return (self.exact_after or self.exact).originals()
        return ~self.near.rows() if self.near else np.ones(self.exact.index.rows, dtype=bool)

    def candidates(self) -> np.ndarray:
        """The rows that may be held out: no other row that is kept has their text, or nearly so."""
        originals = (self.exact_after or self.exact).originals()
        return originals & ~self.similar.rows() if self.similar else originals

    def exact_copies(self) -> np.ndarray:
        """The rows that go, and would without `near_duplicates` too."""
        return ~(self.exact.originals() | self.kept()) & self.deduplicate

    def near_duplicates(self) -> int:
        """How many other rows go."""
        return int((~self.kept() & ~self.exact_copies()).sum())


def sift(
    staged: Mapping[str, list[StagedShard]], settings: Corpus, scratch: Path, pool: Pool
) -> list[SiftedShard]:
    """The shards that have any rows, in reading order."""
    filled = [(domain, shard) for domain, shards in staged.items() for shard in shards if shard["rows"]]
    firsts = np.cumsum([0, *(shard["rows"] for _, shard in filled)]).tolist()
    indexes = [
        duplicates.Index(scratch / shard["files"][1], first, shard["rows"])
        for (_, shard), first in zip(filled, firsts, strict=False)
    ]
    copies = duplicates.find_copies(indexes, scratch, pool, first_too=not settings.deduplicate)
    shards = [
        SiftedShard(
            shard["name"], domain, scratch / shard["files"][0], settings.deduplicate, _Exact(index, copies)
        )
        for (domain, shard), index in zip(filled, indexes, strict=True)
    ]
    if not (threshold := settings.near_duplicates):
        return shards

    sketches = [Sketch(shard.text) for shard in shards]
    passages = later_passages(sketches, threshold, scratch, pool)
    shards = [replace(shard, near=near) for shard, near in zip(shards, passages, strict=True)]
    shards = _search_again(shards, not settings.deduplicate, scratch / _THINNED, pool)
    if not settings.held_out:
        return shards
    sentences = similar_sentences(sketches, [shard.kept for shard in shards], threshold, scratch, pool)
    return [replace(shard, similar=similar) for shard, similar in zip(shards, sentences, strict=True)]


def _search_again(shards: list[SiftedShard], first_too: bool, folder: Path, pool: Pool) -> list[SiftedShard]:
    written = pool.run(
        partial(_index_again, folder), {shard.name: shard for shard in shards}, folder, "indexing"
    )
    indexes = [replace(shard.exact.index, path=folder / written[shard.name]["files"][0]) for shard in shards]
    copies = duplicates.find_copies(indexes, folder, pool, first_too=first_too)
    return [replace(s, exact_after=_Exact(index, copies)) for s, index in zip(shards, indexes, strict=True)]


def _index_again(folder: Path, shard: SiftedShard) -> dict[str, list[str]]:
    assert shard.near
    left, file = ~shard.near.rows(), f"{shard.name}.index.arrow"
    hashes = b"".join(map(duplicates.hash_texts, shard.texts().filter(left).chunks))
    duplicates.write_index(folder / file, hashes, np.flatnonzero(left))
    return {"files": [file]}
