"""A folder with a text in each file, and a subfolder for each class."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from sarto.configs.errors import InputError
from sarto.configs.schema.reading import Reading
from sarto.corpus.readers import limits
from sarto.corpus.readers.files import text_files
from sarto.corpus.readers.findings import Notes
from sarto.corpus.readers.formats.pages import read_pages
from sarto.corpus.readers.source import open_source, read_chunks
from sarto.corpus.readers.table import FileTable, Record


def open_folders(folder: Path, reading: Reading, labelled: bool | None, notes: Notes) -> FileTable:
    files, skipped = text_files(folder)
    for file in skipped:
        if file["reason"] != "hidden":
            notes.warn(folder, f"left out ({file['reason']}).", file["name"])
    classes = {Path(file.name).parent.name for file in files} - {""}
    if labelled and not classes:
        raise InputError(f"{folder} is a folder. Name a file in it, or give it a subfolder for each class.")
    if not classes.isdisjoint(reading.labels):
        for name in sorted(classes.difference(reading.labels)):
            notes.warn(folder, f"the subfolder {name!r} is left out, since `labels` lacks it.")
        files = [file for file in files if Path(file.name).parent.name in reading.labels]

    def text_of(name: str) -> str:
        source, text = open_source(folder / name, reading, own := Notes()), ""
        for chunk in read_chunks(source) if source.encoding else [read_pages(source, own)]:
            if len(text := text + chunk) > limits.RECORD_CHARS:
                raise InputError(f"{source.path}: more than {limits.RECORD_CHARS:,} characters, the limit.")
        for warning in own.warnings:
            notes.warn(folder, warning.removeprefix(str(source.path)).lstrip(": "), name)
        return text.rstrip("\n")

    def read(wanted: Sequence[int]) -> Iterator[Record]:
        for number, file in enumerate(files, start=1):
            cells = [text_of(file.name), file.name, Path(file.name).parent.name]
            yield number, [cells[index] for index in wanted]

    names = ["text", "id", "label"][: 3 if classes else 2]
    return FileTable(folder, names, len(names), [], read, "file")
