"""What the readers make of a corpus, as plain data for `sarto inspect`."""

import os
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from sarto.configs.schema.reading import Reading
from sarto.corpus.readers import File, FilePart, Notes, Unreadable, check_corpus, list_files, read_documents
from sarto.corpus.readers.source import open_source

FIRST_ROWS = 5


def is_corpus(path: Path, reading: Reading) -> bool:
    is_glob = not os.path.lexists(path) and any(sign in str(path) for sign in "*?[")
    if is_glob or (os.path.isdir(path) and not (path / "dataset_info.json").exists()):  # noqa: PTH112
        return True
    return open_source(path, reading, Notes()).format in ("pdf", "docx")


def pieces(
    files: list[File], reading: Reading, notes: Notes, most: int | None = None
) -> Iterator[dict[str, object]]:
    """Every piece of every document, cut to the `most` characters."""
    for file in files:
        try:
            for number, text in read_documents(FilePart(file.path, 0, file.size), reading, notes):
                yield {"text": text[:most], "label": None, "file": file.name, "document": number}
        except Unreadable as error:
            notes.warn(file.path, f"skipped: {error.reason}.")


def summarise_corpus(path: Path, reading: Reading) -> dict[str, object]:
    """Only a sample is read."""
    listing = list_files([path])
    warnings = check_corpus(listing.files, reading)
    first = pieces(listing.files[: 4 * FIRST_ROWS], reading, Notes(), 1000)
    return {
        "files": len(listing.files),
        "bytes": sum(file.size for file in listing.files),
        "skipped": listing.skipped,
        "first_rows": list(islice(first, FIRST_ROWS)),
        "warnings": warnings,
    }
