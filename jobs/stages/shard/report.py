"""Corpora in the report."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from sarto.configs.records import read_content
from sarto.jobs.reporting.chapter import Chapter, Paragraph, Part
from sarto.jobs.reporting.table import (
    Cell,
    Table,
    count,
    percent,
    size,
)
from sarto.jobs.store.run import Run
from sarto.jobs.store.stage import Stage

_CORPUS_FIGURES = (
    *("bytes", "sentences", "share", "documents", "files"),
    *("sentences_read", "duplicates", "too_short", "too_long"),
)


class Corpora(Chapter[Any]):
    key = "corpora"

    def gather(self, run: Run) -> dict[str, Any]:
        return {s.labels["corpus"]: _corpus(run, s, folder) for s, folder in run.outputs("shard")}

    def brief(self, records: Mapping[str, Any]) -> Iterable[Table | Paragraph]:
        return corpus_tables(records)

    def parts(self, run: Run, records: Mapping[str, Any]) -> list[Part]:
        return [Part("Corpus", corpus_tables(records))]


def _corpus(run: Run, stage: Stage, folder: Path) -> dict[str, Any]:
    encoders: dict[Path, str] = {}  # Encoders that share their tokens are named by the first.
    for reader, output in run.outputs("tokenize"):
        if reader.reads.get("corpus") == stage.entry:
            encoders.setdefault(output, reader.labels["encoder"])
    tokens = {name: read_content(output / "tokens.json")["domains"] for output, name in encoders.items()}
    domains = {
        name: {
            **{key: domain[key] for key in _CORPUS_FIGURES},
            "held_out_sentences": domain["held_out"]["sentences"],
            "skipped_files": len(domain["skipped"]),
            "tokens": {encoder: counts[name]["tokens"] for encoder, counts in tokens.items()},
        }
        for name, domain in read_content(folder / "corpus.json")["domains"].items()
    }
    return {"domains": domains}


def corpus_tables(records: Mapping[str, Any]) -> list[Table]:
    tables = []
    for name, corpus in records.items():
        domains = dict(corpus["domains"])
        encoders = list(next(iter(domains.values()))["tokens"])
        rows = [(Cell(domain), figures) for domain, figures in domains.items()]
        if len(domains) > 1:
            total = {key: sum(d[key] for d in domains.values()) for key in rows[0][1] if key != "tokens"}
            total["tokens"] = {e: sum(d["tokens"][e] for d in domains.values()) for e in encoders}
            rows.append((Cell("all", strong=True), total))
        sizes = [
            [
                first,
                size(d["bytes"]),
                count(d["sentences"]),
                *map(count, d["tokens"].values()),
                percent(d["share"], ".1f"),
            ]
            for first, d in rows
        ]
        tokens = ["Tokens"] if len(encoders) == 1 else [f"Tokens, {encoder}" for encoder in encoders]
        tables.append(
            Table(
                f"corpus.{name}", f"Corpus {name}", ["Domain", "Size", "Sentences", *tokens, "Share %"], sizes
            )
        )
        columns = {
            "Files": "files",
            "Files skipped": "skipped_files",
            "Sentences read": "sentences_read",
            "Duplicates": "duplicates",
            "Too short": "too_short",
            "Too long": "too_long",
            "Held out": "held_out_sentences",
        }
        counts = [[first, *(count(d[key]) for key in columns.values())] for first, d in rows]
        title = f"Corpus {name}: what was read and left out"
        tables.append(Table(f"cleaning.{name}", title, ["Domain", *columns], counts, printed=False))
    return tables
