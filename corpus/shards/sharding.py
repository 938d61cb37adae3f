"""A corpus's files to its shards: stage them, find the duplicates, choose what to hold out, and write."""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypedDict

import numpy as np
import pyarrow as pa

from sarto.configs.errors import InputError
from sarto.configs.schema.corpus import Corpus
from sarto.corpus.pool import Pool
from sarto.corpus.readers import FileListing
from sarto.corpus.records import SPLITS, CleaningCounts, DomainReading, TextShardEntry, total
from sarto.corpus.shards import held_out, staging
from sarto.corpus.shards.folder import finish_corpus, read_batches, write_shard
from sarto.corpus.shards.sources import CorpusFiles, survey
from sarto.corpus.shards.staging import StagedJob
from sarto.corpus.text import duplicates

_READING = "reading"


class _Written(TypedDict):
    shards: list[TextShardEntry]
    files: list[str]


@dataclass(frozen=True)
class _Staged:
    """A staged shard, with all that says which of its rows are duplicates."""

    name: str
    domain: str
    text: Path
    index: duplicates.Index
    copies: list[Path]
    deduplicate: bool

    def documents(self) -> np.ndarray:
        return np.concatenate([batch["document"].to_numpy() for batch in read_batches(self.text)])

    def candidates(self) -> np.ndarray:
        """The rows that may be held out: no other row that is kept has their text."""
        return duplicates.originals(self.index, self.copies)

    def kept(self) -> np.ndarray:
        return self.candidates() if self.deduplicate else np.ones(self.index.rows, dtype=bool)


def read_corpus(
    settings: Corpus, fingerprint: str, scratch: Path, pool: Pool
) -> tuple[CorpusFiles, list[StagedJob]]:
    """Stage the pool's share of the files, which must be those that `fingerprint` was taken of."""
    sources = survey(settings)
    if sources.fingerprint == fingerprint:
        stage = partial(staging.stage, settings, scratch, staging.shard_bytes(sources.bytes))
        records = pool.run(stage, staging.plan_jobs(sources, settings), scratch, _READING)
        if survey(settings).fingerprint == fingerprint:
            return sources, list(records.values())
        for folder in (_READING, staging.FOLDER):  # Nothing says which shards saw the change.
            shutil.rmtree(scratch / folder, ignore_errors=True)
    raise InputError(
        f"The files of the corpus ({', '.join(sources.domains)}) have changed since the run was submitted. "
        "Run it again once they are final."
    )


def shard_corpus(settings: Corpus, fingerprint: str, scratch: Path, pool: Pool) -> None:
    """Do all that is missing, and leave the corpus in `scratch/out`."""
    sources, records = read_corpus(settings, fingerprint, scratch, pool)
    staged = _find_duplicates(records, settings.deduplicate, scratch, pool)

    jobs, readings = {}, {}
    for domain, listing in sources.domains.items():
        pool.watcher.check()
        shards = [shard for shard in staged if shard.domain == domain]
        kept = sum(int(shard.kept().sum()) for shard in shards)
        firsts = np.cumsum([0, *(shard.candidates().sum() for shard in shards)]).tolist()
        wanted = max(1, round(kept * settings.held_out)) if settings.held_out else 0
        documents = (shard.documents()[shard.candidates()] for shard in shards)
        choice = held_out.choose(documents, firsts[-1], wanted)
        for shard, first in zip(shards, firsts, strict=False):
            jobs[shard.name] = shard, choice, first
        own = [record for record in records if record["domain"] == domain]
        readings[domain] = _describe_reading(listing, own, shards, kept, choice)
        if not kept:
            raise InputError(_nothing_left(domain, readings[domain]))

    written = pool.run(partial(_write, scratch / "out"), jobs, scratch, "writing")
    finish_corpus(scratch / "out", readings, [entry for job in written.values() for entry in job["shards"]])


def _find_duplicates(records: list[StagedJob], deduplicate: bool, scratch: Path, pool: Pool) -> list[_Staged]:
    shards = [(record["domain"], shard) for record in records for shard in record["shards"] if shard["rows"]]
    firsts = np.cumsum([0, *(shard["rows"] for _, shard in shards)]).tolist()
    indexes = [
        duplicates.Index(scratch / shard["files"][1], first, shard["rows"])
        for (_, shard), first in zip(shards, firsts, strict=False)
    ]
    copies = duplicates.find_copies(indexes, scratch, pool, first_too=not deduplicate)
    return [
        _Staged(shard["name"], domain, scratch / shard["files"][0], index, copies, deduplicate)
        for (domain, shard), index in zip(shards, indexes, strict=True)
    ]


def _write(out: Path, job: tuple[_Staged, held_out.Choice, int]) -> _Written:
    shard, choice, first = job
    candidates = shard.candidates()
    held = np.zeros_like(candidates)
    held[candidates] = choice.picks(shard.documents()[candidates], first)
    entries = [
        write_shard(out, shard.name, shard.domain, split, _selected(shard.text, rows))
        for split, rows in zip(SPLITS, (shard.kept() & ~held, held), strict=True)
        if rows.any()
    ]
    return {"shards": entries, "files": [f"out/{entry['file']}" for entry in entries]}


def _selected(path: Path, rows: np.ndarray) -> Iterator[pa.RecordBatch]:
    start = 0
    for batch in read_batches(path):
        yield batch.filter(rows[start : start + batch.num_rows])
        start += batch.num_rows


def _describe_reading(
    listing: FileListing, records: list[StagedJob], shards: list[_Staged], kept: int, choice: held_out.Choice
) -> DomainReading:
    unreadable = [file for record in records for file in record["skipped"]]
    documents = held_out.document_sizes(shard.documents()[shard.kept()] for shard in shards)
    return {
        "files": len(listing.files) - len(unreadable),
        "file_bytes": sum(file.size for file in listing.files),
        **total(CleaningCounts, [shard["counts"] for record in records for shard in record["shards"]]),
        "skipped": listing.skipped + unreadable,
        "warnings": [warning for record in records for warning in record["warnings"]],
        "duplicates": sum(shard.index.rows for shard in shards) - kept,
        "documents": sum(len(ids) for ids, _ in documents),
        "held_out_by": choice.unit,
    }


def _nothing_left(domain: str, read: DomainReading) -> str:
    skipped = "".join(f" Skipped {file['name']}: {file['reason']}." for file in read["skipped"][:3])
    return (
        f"domain {domain}: no sentence is left. Of {read['sentences_read']} read, {read['too_short']} are "
        f"below `min_chars`, {read['too_long']} are above `max_chars` and {read['duplicates']} are "
        f"duplicates.{skipped} Give it other files, change those settings, or remove the domain."
    )
