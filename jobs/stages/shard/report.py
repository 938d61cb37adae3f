"""Corpora in the report."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TypedDict

from sarto.configs.records import read_record
from sarto.corpus.records import DomainRecord, TokensRecord, total
from sarto.jobs.reporting.chapter import Chapter, Part
from sarto.jobs.reporting.table import Cell, Table, count, percent, size
from sarto.jobs.store.run import Run
from sarto.jobs.store.stage import Stage


class DomainFigures(TypedDict):
    bytes: int
    sentences: int
    share: float
    documents: int
    files: int
    sentences_read: int
    duplicates: int
    too_short: int
    too_long: int
    held_out_sentences: int
    skipped_files: int


class DomainResult(DomainFigures):
    tokens: dict[str, int]
    """By encoder."""


class CorpusResult(TypedDict):
    domains: dict[str, DomainResult]


class Corpora(Chapter[CorpusResult]):
    key = "corpora"

    def gather(self, run: Run) -> dict[str, CorpusResult]:
        return {s.labels["corpus"]: _corpus(run, s, folder) for s, folder in run.outputs("shard")}

    def brief(self, records: Mapping[str, CorpusResult]) -> list[Table]:
        return [table for name, corpus in records.items() for table in _tables(name, corpus["domains"])]

    def parts(self, run: Run, records: Mapping[str, CorpusResult]) -> list[Part]:
        return [Part("Corpus", self.brief(records))]


def _corpus(run: Run, stage: Stage, folder: Path) -> CorpusResult:
    encoders: dict[Path, str] = {}  # Encoders that share their tokens are named by the first.
    for reader, output in run.outputs("tokenize"):
        if reader.reads.get("corpus") == stage.entry:
            encoders.setdefault(output, reader.labels["encoder"])
    tokens: dict[str, TokensRecord] = {e: read_record(out / "tokens.json") for out, e in encoders.items()}
    stored: dict[str, DomainRecord] = read_record(folder / "corpus.json")["domains"]
    domains: dict[str, DomainResult] = {
        name: {
            **total(DomainFigures, [domain]),  # Copies those that the two records share.
            "held_out_sentences": domain["held_out"]["sentences"],
            "skipped_files": len(domain["skipped"]),
            "tokens": {encoder: record["domains"][name]["tokens"] for encoder, record in tokens.items()},
        }
        for name, domain in stored.items()
    }
    return {"domains": domains}


def _tables(name: str, domains: Mapping[str, DomainResult]) -> Iterator[Table]:
    rows = [(Cell(domain), figures) for domain, figures in domains.items()]
    encoders = list(rows[0][1]["tokens"])
    if len(rows) > 1:
        each = list(domains.values())
        tokens = {encoder: sum(d["tokens"][encoder] for d in each) for encoder in encoders}
        rows.append((Cell("all", strong=True), {**total(DomainFigures, each), "tokens": tokens}))

    titles = ["Tokens"] if len(encoders) == 1 else [f"Tokens, {encoder}" for encoder in encoders]
    sizes = []
    for first, d in rows:
        counts = map(count, (d["sentences"], *d["tokens"].values()))
        sizes.append([first, size(d["bytes"]), *counts, percent(d["share"], ".1f")])
    header = ["Size", "Sentences", *titles, "Share %"]
    yield Table(f"corpus.{name}", f"Corpus {name}", ["Domain", *header], sizes)

    header = ["Files", "Files skipped", "Sentences read", "Duplicates", "Too short", "Too long", "Held out"]
    cleaning = []
    for first, d in rows:
        read = d["files"], d["skipped_files"], d["sentences_read"]
        left_out = d["duplicates"], d["too_short"], d["too_long"], d["held_out_sentences"]
        cleaning.append([first, *map(count, (*read, *left_out))])
    title = f"Corpus {name}: what was read and left out"
    yield Table(f"cleaning.{name}", title, ["Domain", *header], cleaning, printed=False)
