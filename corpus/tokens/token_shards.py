"""Text shards to token shards, one for one."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from tokenizers import Tokenizer

from sarto.configs.atomic import remove_leftovers
from sarto.configs.errors import InputError
from sarto.configs.records import write_record
from sarto.corpus.pool import Pool, Record, pulse
from sarto.corpus.shards.folder import SPLITS, Shard, TextCorpus
from sarto.corpus.tokens.layout import Layout
from sarto.corpus.tokens.sequences import RECORD, write_token_shard
from sarto.corpus.tokens.word_tokenizer import WordTokenizer

_ROWS_AT_ONCE = 65536
_COUNTS = ("bytes", "sentences", "tokens", "sequences", "cut_sentences", "empty_sentences", "slow_sentences")


@dataclass
class ShardTokenizer:
    """Tokenises shards into `scratch/out`. Each process that gets one keeps its words from shard to shard."""

    definition: str
    """The tokenizer, as JSON."""
    split_special_tokens: bool
    """The one setting that the JSON leaves out."""
    layout: Layout
    scratch: Path

    @cached_property
    def _tokenizer(self) -> WordTokenizer:
        tokenizer = Tokenizer.from_str(self.definition)
        tokenizer.no_padding()
        tokenizer.no_truncation()
        tokenizer.encode_special_tokens = self.split_special_tokens
        return WordTokenizer(tokenizer)

    @cached_property
    def _dtype(self) -> type[np.integer]:
        return np.uint16 if self._tokenizer.highest_id < 2**16 else np.int32

    def __call__(self, shard: Shard) -> Record:
        parts = [self._tokenizer.encode(texts) for texts in _texts(shard)]
        ids = np.concatenate([part.ids.astype(self._dtype) for part in parts])
        lengths = np.concatenate([part.lengths for part in parts])
        sequences, sequence_lengths = self.layout.arrange(ids, lengths)
        entries = write_token_shard(
            self.scratch / "out", shard.name, shard.domain, shard.split, sequences, sequence_lengths
        )
        counts = {
            "bytes": shard.bytes,
            "sentences": shard.sentences,
            "tokens": len(ids),
            "sequences": len(sequence_lengths),
            "cut_sentences": int((lengths > self.layout.room).sum()),
            "empty_sentences": int((lengths == 0).sum()),
            "slow_sentences": sum(part.slow for part in parts),
        }
        return {"shards": entries, "counts": counts, "files": [f"out/{entry['file']}" for entry in entries]}


def tokenize_shards(corpus: TextCorpus, tokenizer: ShardTokenizer, pool: Pool) -> list[tuple[Shard, Record]]:
    """Do the pool's share of the shards."""
    shards = {f"{split}-{shard.name}": shard for split in SPLITS for shard in corpus.shards(split)}
    records = pool.run(tokenizer, shards, tokenizer.scratch, "tokenizing")
    return [(shards[name], record) for name, record in records.items()]


def tokenize_corpus(corpus: TextCorpus, tokenizer: ShardTokenizer, pool: Pool, **notes: Any) -> None:
    """Do all that are missing, and write `tokens.json`, with `notes` in it."""
    done = tokenize_shards(corpus, tokenizer, pool)
    sentences = sum(shard.sentences for shard, _ in done)

    def total(domain: str, *splits: str) -> dict[str, int]:
        counts = Counter(dict.fromkeys(_COUNTS, 0))
        for shard, record in done:
            if shard.domain == domain and shard.split in splits:
                counts.update(record["counts"])
        return dict(counts)

    domains = {}
    for name in corpus.domains:
        by_split: dict[str, Record] = {split: total(name, split) for split in SPLITS}
        if not by_split["train"]["sequences"]:
            raise InputError(f"The tokenizer finds no token in the training text of {name}. Check that text.")
        whole = total(name, *SPLITS)
        domains[name] = {**whole, "share": whole["sentences"] / sentences, **by_split}
    out, layout = tokenizer.scratch / "out", tokenizer.layout
    shards = [entry for _, record in done for entry in record["shards"]]
    remove_leftovers(out)
    write_record(
        out / RECORD,
        {
            "max_length": layout.max_length,
            "join_sentences": layout.join,
            **notes,
            "domains": domains,
            "shards": shards,
        },
    )


def _texts(shard: Shard) -> Iterator[pa.StringArray]:
    for batch in shard.batches():
        for start in range(0, batch.num_rows, _ROWS_AT_ONCE):
            pulse()
            yield batch["text"].slice(start, _ROWS_AT_ONCE)
