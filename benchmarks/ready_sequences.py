"""Token shards from ids that need no tokenize stage, for benchmarks and tests of pretraining."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from sarto.configs.records import write_record
from sarto.corpus.records import SPLITS, TokenShardEntry
from sarto.corpus.tokens.sequences import RECORD, write_token_shard


def write_sequences(
    folder: Path,
    train: Mapping[str, Sequence[Sequence[int]]],
    held_out: Mapping[str, Sequence[Sequence[int]]] | None = None,
) -> None:
    """Store ready-made sequences, given as `{domain: [ids, ...]}` with their special tokens."""
    entries: list[TokenShardEntry] = []
    longest = 0
    for split, domains in zip(SPLITS, (train, held_out or {}), strict=True):
        for number, (domain, sequences) in enumerate(domains.items()):
            lengths = np.array([len(sequence) for sequence in sequences], dtype=np.int64)
            ids = np.concatenate([[], *sequences]).astype(np.int32)
            entries += write_token_shard(folder, f"{number:05}", domain, split, ids, lengths)
            longest = max(longest, int(lengths.max(initial=0)))
    write_record(folder / RECORD, {"max_length": longest, "shards": entries})
