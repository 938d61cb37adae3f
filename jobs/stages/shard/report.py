"""Corpora in the report."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from sarto.configs.records import find_record, read_content, read_record
from sarto.corpus.records import REMOVED, DomainRecord, Excerpt, Filter, RemovedRecord, TokensRecord, total
from sarto.jobs.reporting.chapter import Block, Chapter, Fold, Paragraph, Part
from sarto.jobs.reporting.table import Cell, Table, count, percent, size
from sarto.jobs.stages.shard.record import (
    CorpusResult,
    DomainFigures,
    DomainResult,
    TaskOverlap,
    overlap_file,
)
from sarto.jobs.store.run import Run
from sarto.jobs.store.stage import Stage

_FILTERS: dict[Filter, str] = {
    "duplicates": "Duplicates",
    "too_short": "Too short",
    "too_long": "Too long",
    "near_duplicates": "Near-duplicates",
    "task_overlap": "Task overlap",
}
_OPTIONAL: tuple[Filter, ...] = ("near_duplicates", "task_overlap")
"""These get a column only where they removed something."""
_FEW_DOCUMENTS = 5


class Corpora(Chapter[CorpusResult]):
    key = "corpora"

    def gather(self, run: Run) -> dict[str, CorpusResult]:
        return {
            stage.labels["corpus"]: {"domains": _domains(run, stage, folder), "overlap": _overlap(run, stage)}
            for stage, folder in run.outputs("shard")
        }

    def brief(self, records: Mapping[str, CorpusResult]) -> Iterator[Table | Paragraph]:
        for name, corpus in records.items():
            yield from _tables(name, corpus["domains"])
            yield from _few_documents(name, corpus["domains"])
            yield from _leaks(name, corpus)

    def parts(self, run: Run, records: Mapping[str, CorpusResult]) -> list[Part]:
        blocks: list[Block] = []
        for name, corpus in records.items():
            blocks += [*self.brief({name: corpus}), _overlap_table(name, corpus)]
            if tables := [table for table in _example_tables(name, corpus) if table.rows]:
                blocks.append(Fold(f"Corpus {name}: examples", tables))
        return [Part("Corpus", blocks)]

    def summary(self, records: Mapping[str, CorpusResult]) -> list[Paragraph]:
        return [leak for name, corpus in records.items() for leak in _leaks(name, corpus)]


def _domains(run: Run, stage: Stage, folder: Path) -> dict[str, DomainResult]:
    encoders: dict[Path, str] = {}  # Encoders that share their tokens are named by the first.
    for reader, output in run.outputs("tokenize"):
        if reader.reads.get("corpus") == stage.entry:
            encoders.setdefault(output, reader.labels["encoder"])
    tokens: dict[str, TokensRecord] = {e: read_record(out / "tokens.json") for out, e in encoders.items()}
    stored: dict[str, DomainRecord] = read_record(folder / "corpus.json")["domains"]
    removed: RemovedRecord = find_record(folder / REMOVED) or RemovedRecord(domains={})
    domains: dict[str, DomainResult] = {}
    for name, domain in stored.items():
        documents, half_from = _held_out_documents(folder, name)
        domains[name] = {
            **total(DomainFigures, [domain]),  # Copies those that the two records share.
            "held_out_sentences": domain["held_out"]["sentences"],
            "held_out_documents": documents,
            "held_out_half_from": half_from,
            "held_out_by": domain["held_out_by"],
            "skipped_files": len(domain["skipped"]),
            "tokens": {encoder: record["domains"][name]["tokens"] for encoder, record in tokens.items()},
            "removed": removed["domains"].get(name, {}),
        }
    return domains


def _held_out_documents(folder: Path, domain: str) -> tuple[int, int]:
    from sarto.corpus.shards.folder import open_corpus
    from sarto.corpus.shards.held_out import concentration

    shards = open_corpus(folder).shards("held_out", domain)
    return concentration(batch["document"].to_numpy() for shard in shards for batch in shard.batches())


def _overlap(run: Run, stage: Stage) -> dict[str, TaskOverlap]:
    """There is none until the report's job has run."""
    corpus, folder, found = run.store.manifest(stage.entry), run.record(run.stages[-1]), {}
    for task, _ in run.outputs("task"):
        manifest = run.store.manifest(task.entry)
        if corpus and manifest and find_record(file := folder / overlap_file(corpus, manifest)):
            found[task.labels["task"]] = read_content(file)
    return found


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

    optional = [key for key in _OPTIONAL if rows[-1][1].get(key)]
    header = ["Files", "Files skipped", "Sentences read", "Duplicates", "Too short", "Too long"]
    header += [*(_FILTERS[key] for key in optional), "Held out", "Held-out documents"]
    cleaning = []
    for first, d in rows:
        read = d["files"], d["skipped_files"], d["sentences_read"]
        left_out = d["duplicates"], d["too_short"], d["too_long"], *(d[key] for key in optional)
        held_out = d["held_out_sentences"], d.get("held_out_documents")
        cleaning.append([first, *map(count, (*read, *left_out, *held_out))])
    title = f"Corpus {name}: what was read and left out"
    yield Table(f"cleaning.{name}", title, ["Domain", *header], cleaning, printed=False)


def _few_documents(name: str, domains: Mapping[str, DomainResult]) -> Iterator[Paragraph]:
    few = {domain: d for domain, d in domains.items() if 0 < d.get("held_out_half_from", 0) <= _FEW_DOCUMENTS}
    if few:
        each = ", ".join(
            f"{d['held_out_half_from']} of {d['held_out_documents']:,} in {domain}"
            for domain, d in few.items()
        )
        text = (
            f"Corpus {name}: held-out loss and fill-mask scores rest on few documents, and may not hold for "
            f"others. Documents that supply half of the held-out sentences: {each}."
        )
        if shared := [domain for domain, d in few.items() if d["held_out_by"] == "sentence"]:
            text += f" In {', '.join(shared)}, the rest of those documents is trained on."
        yield Paragraph(text, warning=True)


def _leaks(name: str, corpus: CorpusResult) -> Iterator[Paragraph]:
    for task, overlap in corpus.get("overlap", {}).items():
        if overlap["sentences"]:
            rows = (
                f"{s['overlapping']:,} of {s['rows']:,} {split} rows"
                for split, s in overlap["splits"].items()
            )
            text = f"Task {task}: {' and '.join(rows)} overlap the training text of corpus {name}."
            yield Paragraph(f"{text} To remove that text, add {task} to its `exclude_tasks`.", warning=True)


def _overlap_table(name: str, corpus: CorpusResult) -> Table:
    rows = [
        [
            Cell(task),
            Cell(split),
            count(s["rows"]),
            count(s["overlapping"]),
            percent(s["overlapping"] / s["rows"], ".1f"),
        ]
        for task, overlap in corpus.get("overlap", {}).items()
        for split, s in overlap["splits"].items()
    ]
    header, title = ["Task", "Split", "Rows", "Overlapping", "Share %"], f"Corpus {name}: overlap with tasks"
    notes = ["A row overlaps if the training text has 13 of its words in a row, or all of a shorter text."]
    return Table(f"task-overlap.{name}", title, header, rows, notes, text_columns=2, printed=False)


def _example_tables(name: str, corpus: CorpusResult) -> Iterator[Table]:
    def table(key: str, title: str, first: str, examples: list[tuple[str, Excerpt]]) -> Table:
        paired = any("like" in example for _, example in examples)
        header = [first, "Text", *["Is like"] * paired]
        rows = [[Cell(own), Cell(e["text"]), *[Cell(e.get("like", ""))] * paired] for own, e in examples]
        return Table(key, title, header, rows, text_columns=len(header), printed=False)

    for key, title in _FILTERS.items():
        removed = [
            (own, e) for own, d in corpus["domains"].items() for e in d.get("removed", {}).get(key, ())
        ]
        yield table(f"removed.{name}.{key}", f"Removed: {title.lower()}", "Domain", removed)
    kept = [(task, e) for task, overlap in corpus.get("overlap", {}).items() for e in overlap["examples"]]
    yield table(f"task-overlap-examples.{name}", "Trained on, and overlapping a task", "Task", kept)
