"""A corpus's files to its shards: stage them, find the duplicates, choose what to hold out, and write."""

import shutil
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NotRequired, TypedDict

import numpy as np
import pyarrow as pa

from sarto.configs.errors import InputError
from sarto.configs.records import write_record
from sarto.configs.schema.corpus import Corpus
from sarto.corpus.overlap.task_texts import TaskNgrams
from sarto.corpus.pool import Pool
from sarto.corpus.readers import FileListing
from sarto.corpus.records import (
    REMOVED,
    SPLITS,
    CleaningCounts,
    DomainReading,
    Examples,
    Excerpt,
    RemovedRecord,
    TextShardEntry,
    total,
)
from sarto.corpus.shards import held_out, staging
from sarto.corpus.shards.copies import SiftedShard, sift
from sarto.corpus.shards.filtering import examples_among, pick_examples
from sarto.corpus.shards.folder import finish_corpus, read_batches, write_shard
from sarto.corpus.shards.sources import CorpusFiles, survey
from sarto.corpus.shards.staging import StagedJob, StagedShard

_READING = "reading"


class _Written(TypedDict):
    shards: list[TextShardEntry]
    duplicates: NotRequired[list[Excerpt]]
    files: list[str]


def read_corpus(
    settings: Corpus, fingerprint: str, scratch: Path, pool: Pool, excluded: Sequence[str] = ()
) -> tuple[CorpusFiles, list[StagedJob]]:
    """Stage the pool's share of the files, which must be those that `fingerprint` was taken of.

    Sentences that overlap one of the `excluded` texts are left out.
    """
    sources = survey(settings)
    if sources.fingerprint == fingerprint:
        ngrams = TaskNgrams.of(excluded, settings.normalize) if excluded else None
        stage = staging.Stager(settings, ngrams, scratch, staging.shard_bytes(sources.bytes))
        records = pool.run(stage, staging.plan_jobs(sources, settings), scratch, _READING, divisible=True)
        if survey(settings).fingerprint == fingerprint:
            return sources, list(records.values())
        for folder in (_READING, staging.FOLDER):  # Nothing says which shards saw the change.
            shutil.rmtree(scratch / folder, ignore_errors=True)
    raise InputError(
        f"The files of the corpus ({', '.join(sources.domains)}) have changed since the run was submitted. "
        "Run it again once they are final."
    )


def shard_corpus(
    settings: Corpus, fingerprint: str, scratch: Path, pool: Pool, excluded: Sequence[str] = ()
) -> None:
    """Do all that is missing, and leave the corpus in `scratch/out`."""
    sources, records = read_corpus(settings, fingerprint, scratch, pool, excluded)
    staged: dict[str, list[StagedShard]] = {domain: [] for domain in sources.domains}
    for record in records:
        staged[record["domain"]] += staging.shards_of(record, scratch)
    sifted = sift(staged, settings, scratch, pool)

    jobs, readings = {}, {}
    for domain, listing in sources.domains.items():
        pool.watcher.check()
        shards = [shard for shard in sifted if shard.domain == domain]
        kept = sum(int(shard.kept().sum()) for shard in shards)
        firsts = np.cumsum([0, *(shard.candidates().sum() for shard in shards)]).tolist()
        wanted = max(1, round(kept * settings.held_out)) if settings.held_out else 0
        documents = (shard.documents()[shard.candidates()] for shard in shards)
        choice = held_out.choose(documents, firsts[-1], wanted)
        for shard, first in zip(shards, firsts, strict=False):
            jobs[shard.name] = shard, choice, first
        own = [record for record in records if record["domain"] == domain]
        read = readings[domain] = _describe_reading(listing, own, staged[domain], shards, kept, choice)
        if settings.near_duplicates:
            read["near_duplicates"] = sum(shard.near_duplicates() for shard in shards)
            read["duplicates"] -= read["near_duplicates"]
        if settings.exclude_tasks:
            read["task_overlap"] = sum(shard["counts"].get("task_overlap", 0) for shard in staged[domain])
        if not kept:
            raise InputError(_nothing_left(domain, read))

    written = pool.run(partial(_write, scratch / "out"), jobs, scratch, "writing")
    _write_examples(scratch / "out", staged, sifted, written)
    finish_corpus(scratch / "out", readings, [entry for job in written.values() for entry in job["shards"]])


def _write(out: Path, job: tuple[SiftedShard, held_out.Choice, int]) -> _Written:
    shard, choice, first = job
    candidates = shard.candidates()
    held = np.zeros_like(candidates)
    held[candidates] = choice.picks(shard.documents()[candidates], first)
    entries = [
        write_shard(out, shard.name, shard.domain, split, _selected(shard.text, rows))
        for split, rows in zip(SPLITS, (shard.kept() & ~held, held), strict=True)
        if rows.any()
    ]
    duplicates = examples_among(shard.texts(), shard.exact_copies())
    return {"shards": entries, "duplicates": duplicates, "files": [f"out/{e['file']}" for e in entries]}


def _write_examples(
    out: Path, staged: dict[str, list[StagedShard]], sifted: list[SiftedShard], written: dict[str, _Written]
) -> None:
    found: dict[str, list[Examples]] = {
        domain: [shard.get("examples", {}) for shard in shards] for domain, shards in staged.items()
    }
    for shard in sifted:
        near = shard.near.examples if shard.near else []
        found[shard.domain].append(
            {"duplicates": written[shard.name].get("duplicates", []), "near_duplicates": near}
        )
    (out / REMOVED).parent.mkdir(exist_ok=True)
    write_record(
        out / REMOVED, RemovedRecord(domains={name: pick_examples(own) for name, own in found.items()})
    )


def _selected(path: Path, rows: np.ndarray) -> Iterator[pa.RecordBatch]:
    start = 0
    for batch in read_batches(path):
        yield batch.filter(rows[start : start + batch.num_rows])
        start += batch.num_rows


def _describe_reading(
    listing: FileListing,
    records: list[StagedJob],
    staged: list[StagedShard],
    shards: list[SiftedShard],
    kept: int,
    choice: held_out.Choice,
) -> DomainReading:
    unreadable = [file for record in records for file in record["skipped"]]
    documents = held_out.document_sizes(shard.documents()[shard.kept()] for shard in shards)
    return {
        "files": len(listing.files) - len(unreadable),
        "file_bytes": sum(file.size for file in listing.files),
        **total(CleaningCounts, [shard["counts"] for shard in staged]),
        "skipped": listing.skipped + unreadable,
        "warnings": [warning for record in records for warning in record["warnings"]],
        "duplicates": sum(shard["rows"] for shard in staged) - kept,
        "documents": sum(len(ids) for ids, _ in documents),
        "held_out_by": choice.unit,
    }


def _nothing_left(domain: str, read: DomainReading) -> str:
    skipped = "".join(f" Skipped {file['name']}: {file['reason']}." for file in read["skipped"][:3])
    others = f" {near} are `near_duplicates`." if (near := read.get("near_duplicates")) else ""
    others += f" {overlap} overlap `exclude_tasks`." if (overlap := read.get("task_overlap")) else ""
    return (
        f"domain {domain}: no sentence is left. Of {read['sentences_read']} read, {read['too_short']} are "
        f"below `min_chars`, {read['too_long']} are above `max_chars` and {read['duplicates']} are "
        f"duplicates.{others}{skipped} Give it other files, change those settings, or remove the domain."
    )
