"""What the readers make of a file or a folder, as plain data for `sarto inspect`."""

import os
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from sarto.configs.schema.reading import Reading
from sarto.corpus.labelled.labels import labels_of, look_alikes, singletons
from sarto.corpus.readers import (
    File,
    Notes,
    Part,
    Row,
    Tagged,
    Unreadable,
    check_corpus,
    list_files,
    looks_tagged,
    read_documents,
    read_rows,
    read_tagged,
)
from sarto.corpus.readers.source import open_source

_FIRST_ROWS = 5


def kind_of(path: Path, reading: Reading) -> str:
    """classification, ner or corpus."""
    is_glob = not os.path.lexists(path) and any(sign in str(path) for sign in "*?[")
    if is_glob or (os.path.isdir(path) and not (path / "dataset_info.json").exists()):  # noqa: PTH112
        return "corpus"
    if open_source(path, reading, Notes()).format in ("pdf", "docx"):
        return "corpus"
    return "ner" if looks_tagged(path, reading) else "classification"


def rows_in(path: Path, kind: str, reading: Reading, notes: Notes) -> Iterator[dict[str, Any]]:
    """Every row or sentence. For a corpus, every piece of every document."""
    if kind == "corpus":
        return _documents(list_files([path]).files, reading, notes)
    return map(_as_dict, _examples(path, kind, reading, notes))


def summarise(path: Path, kind: str, reading: Reading, notes: Notes) -> dict[str, Any]:
    """A labelled file is read through. Of a corpus, only a sample is."""
    if kind == "corpus":
        return {"file": str(path), "kind": kind, **_summarise_corpus(path, reading)}
    first: list[dict[str, Any]] = []
    labels: Counter[str] = Counter()
    counts: Counter[str] = Counter(rows=0)
    for example in _examples(path, kind, reading, notes):
        counts["rows"] += 1
        labels.update(labels_of(example))
        if isinstance(example, Tagged):
            counts["tokens"] += len(example.tokens)
        if len(first) < _FIRST_ROWS:
            first.append(_as_dict(example))
    return {
        "file": str(path),
        "kind": kind,
        **notes.detected,
        **counts,
        "labels": dict(labels.most_common()),
        "first_rows": first,
        "warnings": notes.warnings,
    }


def _summarise_corpus(path: Path, reading: Reading) -> dict[str, Any]:
    listing = list_files([path])
    warnings = check_corpus(listing.files, reading)
    first = islice(_documents(listing.files[: 4 * _FIRST_ROWS], reading, Notes()), _FIRST_ROWS)
    return {
        "files": len(listing.files),
        "bytes": sum(file.size for file in listing.files),
        "skipped": [skipped._asdict() for skipped in listing.skipped],
        "first_rows": [row | {"text": row["text"][:1000]} for row in first],
        "warnings": warnings,
    }


def _examples(path: Path, kind: str, reading: Reading, notes: Notes) -> Iterator[Row | Tagged]:
    labelled = None if reading.columns.label is None else True
    labels: Counter[str] = Counter()
    example = None
    for example in (read_tagged if kind == "ner" else read_rows)(path, reading, labelled, notes):
        labels.update(labels_of(example))
        yield example
    if example is None:
        notes.warn(path, "no rows.")
    notes.others += look_alikes(labels) + singletons(path, labels)


def _documents(files: list[File], reading: Reading, notes: Notes) -> Iterator[dict[str, Any]]:
    for file in files:
        try:
            for number, text in read_documents(Part(file.path, 0, file.size), reading, notes):
                yield {"text": text, "label": None, "file": file.name, "document": number}
        except Unreadable as error:
            notes.warn(file.path, f"skipped: {error.reason}.")


def _as_dict(example: Row | Tagged) -> dict[str, Any]:
    row: dict[str, Any] = {} if example.id is None else {"id": example.id}
    if isinstance(example, Row):
        return row | {"text": example.text, "label": example.label}
    return row | {
        "text": " ".join(example.tokens),
        "label": None,
        "tokens": example.tokens,
        "tags": example.tags,
    }
