"""The first pass over a corpus: files to clean sentences with their hashes, each job on its own."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NotRequired, TypedDict

import pyarrow as pa
from more_itertools import consume, ichunked

from sarto.configs.checkpoints import find_checked, write_checked
from sarto.configs.records import read_record
from sarto.configs.schema.corpus import Corpus
from sarto.corpus.overlap.sketches import Sketch, write_sketch
from sarto.corpus.overlap.task_texts import TaskNgrams
from sarto.corpus.pool import hand_over, pulse
from sarto.corpus.readers import FilePart, Notes, Unreadable, read_documents, split_file
from sarto.corpus.records import Examples, SkippedFile
from sarto.corpus.shards.filtering import Chunk, Cleaner
from sarto.corpus.shards.folder import SCHEMA, write_batches
from sarto.corpus.shards.sources import CorpusFiles
from sarto.corpus.text.duplicates import hash_texts, write_index
from sarto.corpus.text.splitting import unwrap

FOLDER = "staged"
_MIB = 2**20
_CHUNK_BYTES = 4 * _MIB


@dataclass(frozen=True)
class StagingJob:
    """Consecutive parts of a domain's files, each with its file's number in the corpus and its name."""

    name: str
    domain: str
    parts: list[tuple[int, str, FilePart]]


class _Named(TypedDict):
    name: str


class StagedShard(_Named):
    rows: int
    counts: dict[str, int]
    """Those of `DomainReading` that apply."""
    examples: NotRequired[Examples]
    files: list[str]
    """Its sentences, its index, and any sketch."""


class StagedJob(TypedDict):
    domain: str
    shards: list[_Named]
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


@dataclass(frozen=True)
class Stager:
    """Writes a job's shards: one, unless a file that cannot be cut, such as a compressed one, holds more.

    One process reads such a file, and hands its shards to those that are idle. After a restart it is read
    again, but the shards that were made of it are kept.
    """

    settings: Corpus
    excluded: TaskNgrams | None
    scratch: Path
    target: int

    def __call__(self, job: StagingJob) -> StagedJob:
        record = StagedJob(domain=job.domain, shards=[], skipped=[], warnings=[], files=[])
        chunks = _chunks(_documents(job, self.settings, record))
        for number, own in enumerate(ichunked(chunks, 1 + 2 * self.target // _CHUNK_BYTES)):
            name = f"{job.name}-{number:03}"
            if find_checked(_record_of(name, self.scratch), self.scratch):
                consume(own)
            elif not (number and hand_over(partial(self._portable, name, own))):
                self._write_shard(name, own)
            record["shards"].append({"name": name})
            record["files"] += [*self._files(name), f"{FOLDER}/{name}.json"]
        return record

    def _portable(self, name: str, chunks: Iterable[Chunk]) -> partial[None]:
        return partial(self._write_shard, name, list(chunks))

    def _files(self, name: str) -> list[str]:
        text = Path(FOLDER, f"{name}.arrow")
        sketch = Sketch(text).files if self.settings.near_duplicates else []
        return [str(path) for path in (text, text.with_suffix(".index.arrow"), *sketch)]

    def _write_shard(self, name: str, chunks: Iterable[Chunk]) -> None:
        cleaner, hashes = Cleaner(self.settings, self.excluded), bytearray()

        def batches() -> Iterator[pa.RecordBatch]:
            for chunk in chunks:
                batch = cleaner.clean(chunk)
                hashes.extend(hash_texts(batch["text"]))
                pulse()
                yield batch

        text, index, *_ = files = self._files(name)
        write_batches(self.scratch / text, SCHEMA, batches())
        write_index(self.scratch / index, bytes(hashes))
        if self.settings.near_duplicates:
            write_sketch(Sketch(self.scratch / text), *cleaner.layout(), self.settings.near_duplicates)
        counts, examples = dict(cleaner.counts), cleaner.examples
        record = StagedShard(name=name, rows=len(hashes) // 16, counts=counts, examples=examples, files=files)
        write_checked(_record_of(name, self.scratch), record, self.scratch)


def shards_of(job: StagedJob, scratch: Path) -> list[StagedShard]:
    return [read_record(_record_of(shard["name"], scratch)) for shard in job["shards"]]


def _record_of(name: str, scratch: Path) -> Path:
    return scratch / FOLDER / f"{name}.json"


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
