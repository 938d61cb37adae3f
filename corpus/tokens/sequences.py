"""Token shards on disk: Arrow files of training sequences, by split and domain, listed in `tokens.json`."""

from bisect import bisect_right
from itertools import accumulate
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from sarto.configs.records import read_record
from sarto.corpus.records import Split, TokenShardEntry, TokensRecord
from sarto.corpus.shards.folder import read_batches, write_batches

RECORD = "tokens.json"


class Sequences:
    """One split's sequences, domain after domain. A shard is mapped when first read. There may be none."""

    def __init__(self, folder: Path, split: Split = "train") -> None:
        record: TokensRecord = read_record(folder / RECORD)
        entries = [entry for entry in record["shards"] if entry["split"] == split]
        self._paths = [folder / entry["file"] for entry in entries]
        self._starts = list(accumulate((entry["sequences"] for entry in entries), initial=0))
        self._mapped: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        self.max_length = record["max_length"]
        """No sequence is longer."""
        self.tokens = sum(entry["tokens"] for entry in entries)
        """In all sequences, special tokens included."""
        self.domains: dict[str, range] = {}
        """The indices of each domain that has any."""
        for entry, start in zip(entries, self._starts, strict=False):
            first = self.domains[entry["domain"]].start if entry["domain"] in self.domains else start
            self.domains[entry["domain"]] = range(first, start + entry["sequences"])

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, index: int) -> np.ndarray:
        """A sequence's ids, special tokens included, as a new array of int64."""
        if not 0 <= index < len(self):
            raise IndexError(index)
        shard = bisect_right(self._starts, index) - 1
        offsets, ids = self._shard(shard)
        row = index - self._starts[shard]
        return ids[offsets[row] : offsets[row + 1]].astype(np.int64)

    def lengths(self, indices: ArrayLike) -> np.ndarray:
        """The lengths of these sequences, without reading their ids."""
        wanted = np.asarray(indices, dtype=np.int64)
        shards = np.searchsorted(self._starts, wanted, side="right") - 1
        lengths = np.empty(len(wanted), dtype=np.int64)
        for shard in np.unique(shards).tolist():
            here = shards == shard
            offsets, _ = self._shard(shard)
            rows = wanted[here] - self._starts[shard]
            lengths[here] = offsets[rows + 1] - offsets[rows]
        return lengths

    def _shard(self, number: int) -> tuple[np.ndarray, np.ndarray]:
        if number not in self._mapped:
            (batch,) = read_batches(self._paths[number])
            column = batch["input_ids"]
            self._mapped[number] = column.offsets.to_numpy(), column.values.to_numpy()
        return self._mapped[number]


def write_token_shard(
    folder: Path, name: str, domain: str, split: Split, ids: np.ndarray, lengths: np.ndarray
) -> list[TokenShardEntry]:
    """Store sequences laid end to end, and return their entry for `tokens.json`: none if there are none."""
    if not len(lengths):
        return []
    offsets = np.concatenate([[0], np.cumsum(lengths)])
    batch = pa.record_batch({"input_ids": pa.LargeListArray.from_arrays(offsets, ids)})
    file = f"{split}/{name}.arrow"
    write_batches(folder / file, batch.schema, [batch])
    return [{"file": file, "domain": domain, "split": split, "sequences": len(lengths), "tokens": len(ids)}]
