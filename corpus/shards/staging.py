"""The first pass over a corpus: files to clean sentences with their hashes, each job on its own."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from more_itertools import consume, ichunked

from sarto.configs.records import write_record
from sarto.configs.schema.corpus import Corpus
from sarto.corpus.pool import finished, pulse
from sarto.corpus.readers import FilePart, Notes, Unreadable, read_documents, split_file
from sarto.corpus.records import SkippedFile
from sarto.corpus.shards.folder import SCHEMA, write_batches
from sarto.corpus.shards.sources import CorpusFiles
from sarto.corpus.text.cleaning import normalize, repair_accents
from sarto.corpus.text.duplicates import hash_texts, write_index
from sarto.corpus.text.splitting import split_lines, split_sentences, unwrap

FOLDER = "staged"
_MIB = 2**20
_CHUNK_BYTES = 4 * _MIB

Chunk = list[tuple[int, bytes]]
"""Document ids, each with some whole lines."""


@dataclass(frozen=True)
class StagingJob:
    """Consecutive parts of a domain's files, each with its file's number in the corpus and its name."""

    name: str
    domain: str
    parts: list[tuple[int, str, FilePart]]


class StagedShard(TypedDict):
    name: str
    rows: int
    counts: dict[str, int]
    """Those of `CleaningCounts` that apply."""
    files: list[str]
    """Its sentences, then its index."""


class StagedJob(TypedDict):
    domain: str
    shards: list[StagedShard]
    skipped: list[SkippedFile]
    warnings: list[str]
    files: list[str]


def shard_bytes(total: int) -> int:
    """Small enough to spread a corpus over many cores, and large enough to keep a vast one to few files."""
    return max(_MIB, min(total // 64, 32 * _MIB), min(total // 500, 64 * _MIB))


def plan_jobs(sources: CorpusFiles, settings: Corpus) -> dict[str, StagingJob]:
    """The plan depends on the files alone, which is why any number of workers give the same bytes."""
    target = shard_bytes(sources.bytes)
    jobs: list[StagingJob] = []
    first_file = 0
    for domain, listing in sources.domains.items():
        room = 0
        for number, file in enumerate(listing.files, first_file):
            for part in split_file(file.path, file.size, settings, target):
                if room <= part.size // 2:
                    jobs.append(StagingJob(f"{len(jobs):05}", domain, []))
                    room = target
                jobs[-1].parts.append((number, file.name, part))
                room -= part.size
        first_file += len(listing.files)
    return {job.name: job for job in jobs}


def stage(settings: Corpus, scratch: Path, target: int, job: StagingJob) -> StagedJob:
    """Write a job's shards: one, unless a file that cannot be cut, such as a compressed one, holds more.

    After a restart such a file is read again, but the shards that were made of it are kept.
    """
    record = StagedJob(domain=job.domain, shards=[], skipped=[], warnings=[], files=[])
    chunks = _chunks(_documents(job, settings, record))
    for number, own in enumerate(ichunked(chunks, 1 + 2 * target // _CHUNK_BYTES)):
        name = f"{job.name}-{number:03}"
        path = scratch / FOLDER / f"{name}.json"
        if shard := finished(path, scratch):
            consume(own)
        else:
            write_record(path, shard := _write_shard(own, settings, scratch, name))
        record["shards"].append(shard)
        record["files"] += shard["files"]
    return record


def _documents(job: StagingJob, settings: Corpus, record: StagedJob) -> Iterator[tuple[int, bytes]]:
    for file_number, name, part in job.parts:
        notes = Notes()
        try:
            for number, text in read_documents(part, settings, notes):
                lines = unwrap(text) if settings.sentences == "wrapped" else text
                yield file_number << 36 | number, lines.encode() + (b"" if lines.endswith("\n") else b"\n")
        except Unreadable as error:
            record["skipped"].append({"name": name, "reason": error.reason})
        record["warnings"] += [warning.replace(part.path, name) for warning in notes.warnings]


def _chunks(documents: Iterable[tuple[int, bytes]]) -> Iterator[Chunk]:
    chunk: Chunk = []
    size = 0
    for document in documents:
        chunk.append(document)
        size += len(document[1])
        if size >= _CHUNK_BYTES:
            pulse()
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


def _write_shard(chunks: Iterable[Chunk], settings: Corpus, scratch: Path, name: str) -> StagedShard:
    counts: Counter[str] = Counter()
    hashes = bytearray()

    def batches() -> Iterator[pa.RecordBatch]:
        for chunk in chunks:
            batch = _clean(chunk, settings, counts)
            hashes.extend(hash_texts(batch["text"]))
            yield batch

    text, index = f"{FOLDER}/{name}.arrow", f"{FOLDER}/{name}.index.arrow"
    write_batches(scratch / text, SCHEMA, batches())
    write_index(scratch / index, bytes(hashes))
    return {"name": name, "rows": len(hashes) // 16, "counts": dict(counts), "files": [text, index]}


def _clean(chunk: Chunk, settings: Corpus, counts: Counter[str]) -> pa.RecordBatch:
    ids, texts = zip(*chunk, strict=True)
    document_of_line = np.repeat(ids, [text.count(b"\n") for text in texts])
    text, normalized = normalize(b"".join(texts), settings.normalize)
    text, repaired = repair_accents(text) if settings.repair_accents else (text, 0)
    by_line = settings.sentences == "lines"
    sentences, lines = split_lines(text) if by_line else split_sentences(text, settings.abbreviations)
    batch = pa.record_batch([document_of_line[lines], sentences], schema=SCHEMA)
    counts.update(normalized_lines=normalized, repaired_accents=repaired, sentences_read=len(sentences))
    if settings.min_chars == 1 and settings.max_chars is None:
        return batch
    lengths = pc.utf8_length(sentences).to_numpy()
    short, long = lengths < settings.min_chars, lengths > (settings.max_chars or np.inf)
    counts.update(too_short=int(short.sum()), too_long=int(long.sum()))
    return batch.filter(~(short | long))
