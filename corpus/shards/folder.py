"""A text corpus on disk: Arrow shards of sentences, by split and domain, listed in `corpus.json`."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from sarto.configs.atomic import atomically, remove_leftovers
from sarto.configs.records import read_record, write_record
from sarto.corpus.records import SPLITS, CorpusRecord, DomainReading, Split, TextShardEntry, TextSize, total

RECORD = "corpus.json"

SCHEMA = pa.schema([("document", pa.int64()), ("text", pa.string())])
"""One row a sentence, in reading order. Document ids are unique in the corpus and never fall within a split,
but have gaps. A long document runs on through several batches and shards."""


@dataclass(frozen=True)
class Shard:
    """Sentences of one domain and split. It is never empty, and cheap to send to another process."""

    path: Path
    domain: str
    split: Split
    sentences: int
    bytes: int

    @property
    def name(self) -> str:
        """Unique within its split."""
        return self.path.stem

    def batches(self) -> Iterator[pa.RecordBatch]:
        """Its rows, a few megabytes at a time, memory-mapped."""
        return read_batches(self.path)


@dataclass(frozen=True)
class TextCorpus:
    """What the shard stage published, or a task's texts."""

    folder: Path
    domains: list[str]
    entries: list[TextShardEntry]

    def shards(self, split: Split = "train", domain: str | None = None) -> list[Shard]:
        """In reading order, domain after domain."""
        return [
            Shard(self.folder / entry["file"], entry["domain"], split, entry["sentences"], entry["bytes"])
            for entry in self.entries
            if entry["split"] == split and domain in (None, entry["domain"])
        ]

    def sentences(self, split: Split = "train", domain: str | None = None) -> Iterator[str]:
        for shard in self.shards(split, domain):
            for batch in shard.batches():
                yield from batch["text"].to_pylist()


def open_corpus(folder: Path) -> TextCorpus:
    record: CorpusRecord = read_record(folder / RECORD)
    return TextCorpus(folder, list(record["domains"]), record["shards"])


def read_batches(path: Path) -> Iterator[pa.RecordBatch]:
    """The batches of an Arrow file. They keep it mapped, but hold no file descriptor."""
    with pa.memory_map(str(path)) as source:
        reader = pa.ipc.open_file(source)
        batches = [reader.get_batch(number) for number in range(reader.num_record_batches)]
    return iter(batches)


def write_batches(path: Path, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    # Through Python's own file, a full disk is an OSError with its errno.
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomically(path) as partial, partial.open("wb") as file, pa.ipc.new_file(file, schema) as writer:
        for batch in batches:
            writer.write_batch(batch)


def write_shard(
    folder: Path, name: str, domain: str, split: Split, batches: Iterable[pa.RecordBatch]
) -> TextShardEntry:
    """Store one shard, which must have a row, and return its entry for `corpus.json`."""
    file = f"{split}/{name}.arrow"
    write_batches(folder / file, SCHEMA, filter(len, batches))
    texts = pa.Table.from_batches(read_batches(folder / file))["text"]
    size = pc.sum(pc.binary_length(texts)).as_py()
    return TextShardEntry(file=file, domain=domain, split=split, sentences=len(texts), bytes=size)


def finish_corpus(folder: Path, readings: Mapping[str, DomainReading], entries: list[TextShardEntry]) -> None:
    record = CorpusRecord(domains={}, shards=entries)
    for domain, read in readings.items():
        own = [entry for entry in entries if entry["domain"] == domain]
        train, held_out = (total(TextSize, [e for e in own if e["split"] == split]) for split in SPLITS)
        whole = total(TextSize, own)
        share = whole["sentences"] / total(TextSize, entries)["sentences"]
        record["domains"][domain] = {**whole, "train": train, "held_out": held_out, "share": share, **read}
    remove_leftovers(folder)
    write_record(folder / RECORD, record)
