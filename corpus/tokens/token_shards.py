"""Text shards to token shards, one for one."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TypedDict

import numpy as np
import pyarrow as pa
from more_itertools import sliced

from sarto.configs.atomic import remove_leftovers
from sarto.configs.errors import InputError
from sarto.configs.records import write_record
from sarto.corpus.pool import Pool, pulse
from sarto.corpus.records import SPLITS, DomainTokens, TokenCounts, TokenShardEntry, TokensRecord, total
from sarto.corpus.shards.folder import Shard, TextCorpus
from sarto.corpus.tokens.reference import Reference
from sarto.corpus.tokens.sequences import RECORD, write_token_shard
from sarto.corpus.tokens.word_tokenizer import WordTokenizer

_ROWS_AT_ONCE = 65536


@dataclass(frozen=True)
class Layout:
    """A sequence is `start`, then a sentence and `separator`; with `join`, as many of those as fit."""

    start: int
    separator: int
    max_length: int
    join: bool

    @property
    def room(self) -> int:
        """The most tokens of one sentence that a sequence holds."""
        return self.max_length - 2

    def arrange(self, ids: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Sequences and their lengths, from sentences and theirs. Both are laid end to end.

        A sentence is cut only if it is too long for a sequence of its own. One without tokens is passed over.
        """
        pieces = self._pieces(lengths[lengths > 0])
        bounds = np.concatenate([[0], np.cumsum(pieces + 1)])
        firsts = self._fill(bounds) if self.join else np.arange(len(pieces))

        opens = np.zeros(len(pieces), dtype=np.int64)
        opens[firsts] = 1
        ends = np.cumsum(opens + pieces + 1)
        starts = (ends - pieces - 2)[firsts]
        out = np.empty(bounds[-1] + len(firsts), dtype=ids.dtype)
        is_text = np.ones(len(out), dtype=bool)
        is_text[starts] = is_text[ends - 1] = False
        out[starts], out[ends - 1], out[is_text] = self.start, self.separator, ids
        return out, np.diff(starts, append=len(out))

    def _pieces(self, lengths: np.ndarray) -> np.ndarray:
        counts = -(-lengths // self.room)
        pieces = np.full(counts.sum(), self.room)
        pieces[np.cumsum(counts) - 1] = lengths - (counts - 1) * self.room
        return pieces

    def _fill(self, bounds: np.ndarray) -> np.ndarray:
        """The first piece of each sequence, when each takes all that fit."""
        following = (np.searchsorted(bounds, bounds + self.max_length - 1, side="right") - 1).tolist()
        firsts, piece = [], 0
        while piece < len(bounds) - 1:
            firsts.append(piece)
            piece = following[piece]
        return np.array(firsts, dtype=np.int64)


class _Tokenized(TypedDict):
    shards: list[TokenShardEntry]
    counts: TokenCounts
    files: list[str]


@dataclass
class ShardTokenizer:
    """Tokenises shards into `scratch/out`. Each process that gets one keeps its words from shard to shard."""

    load: Callable[[], Reference]
    layout: Layout
    scratch: Path

    @cached_property
    def _tokenizer(self) -> WordTokenizer:
        return WordTokenizer(self.load())

    def __call__(self, shard: Shard) -> _Tokenized:
        parts, slow = zip(*map(self._tokenizer.encode, _texts(shard)), strict=True)
        dtype = np.uint16 if self._tokenizer.highest_id < 2**16 else np.int32
        ids = np.concatenate([part.flatten().to_numpy().astype(dtype) for part in parts])
        lengths = np.concatenate([np.diff(part.offsets.to_numpy()) for part in parts])
        sequences, sequence_lengths = self.layout.arrange(ids, lengths)
        entries = write_token_shard(
            self.scratch / "out", shard.name, shard.domain, shard.split, sequences, sequence_lengths
        )
        counts: TokenCounts = {
            "bytes": shard.bytes,
            "sentences": shard.sentences,
            "tokens": len(ids),
            "sequences": len(sequence_lengths),
            "cut_sentences": int((lengths > self.layout.room).sum()),
            "empty_sentences": int((lengths == 0).sum()),
            "slow_sentences": sum(slow),
        }
        return {"shards": entries, "counts": counts, "files": [f"out/{entry['file']}" for entry in entries]}


def tokenize_shards(corpus: TextCorpus, tokenizer: ShardTokenizer, pool: Pool) -> dict[Shard, _Tokenized]:
    """Do the pool's share of the shards."""
    shards = {f"{split}-{shard.name}": shard for split in SPLITS for shard in corpus.shards(split)}
    records = pool.run(tokenizer, shards, tokenizer.scratch, "tokenizing")
    return {shards[name]: record for name, record in records.items()}


def tokenize_corpus(
    corpus: TextCorpus, tokenizer: ShardTokenizer, pool: Pool, held_out: Mapping[str, object] | None = None
) -> None:
    """Do all that are missing, and write `tokens.json`. `held_out` says what was, of a task's texts."""
    done = tokenize_shards(corpus, tokenizer, pool)
    sentences = sum(shard.sentences for shard in done)
    domains: dict[str, DomainTokens] = {}
    for name in corpus.domains:
        counts = ([done[shard]["counts"] for shard in corpus.shards(split, name)] for split in SPLITS)
        train, held = (total(TokenCounts, own) for own in counts)
        if not train["sequences"]:
            raise InputError(f"The tokenizer finds no token in the training text of {name}. Check that text.")
        whole = total(TokenCounts, [train, held])
        domains[name] = {**whole, "share": whole["sentences"] / sentences, "train": train, "held_out": held}
    record: TokensRecord = {
        "max_length": tokenizer.layout.max_length,
        "join_sentences": tokenizer.layout.join,
        "held_out": held_out or {},
        "domains": domains,
        "shards": [entry for tokenized in done.values() for entry in tokenized["shards"]],
    }
    if not held_out:
        del record["held_out"]
    remove_leftovers(tokenizer.scratch / "out")
    write_record(tokenizer.scratch / "out" / RECORD, record)


def _texts(shard: Shard) -> Iterator[pa.StringArray]:
    for batch in shard.batches():
        for texts in sliced(batch["text"], _ROWS_AT_ONCE):
            pulse()
            yield texts
