"""A corpus's files as documents, in parts that can be read side by side."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise
from pathlib import Path

from more_itertools import map_reduce

from sarto.configs.errors import InputError
from sarto.configs.schema.reading import Reading
from sarto.corpus.readers import limits
from sarto.corpus.readers.columns import names_for
from sarto.corpus.readers.files import File, extension
from sarto.corpus.readers.findings import Notes, Unreadable
from sarto.corpus.readers.formats.pages import read_pages
from sarto.corpus.readers.rows import rows_of
from sarto.corpus.readers.source import CHUNK_CHARS, Source, open_bytes, open_source, read_blocks


@dataclass(frozen=True)
class FilePart:
    """A whole file, or the bytes from `start` to `end` of a plain text file."""

    path: str
    start: int
    end: int
    encoding: str | None = None
    """Set for a range of bytes, which is always plain text."""

    @property
    def size(self) -> int:
        return self.end - self.start


def split_file(path: str, size: int, reading: Reading, target_bytes: int) -> list[FilePart]:
    """Parts of about `target_bytes`. A small file is not touched."""
    whole = [FilePart(path, 0, size)]
    if size <= target_bytes:
        return whole
    try:
        source = open_source(path, reading, Notes())
    except Unreadable:
        return whole
    # In UTF-16 the byte of a line end can be half of any other character.
    if not _is_plain(source, reading) or source.compression or source.encoding not in ("utf-8", "cp1252"):
        return whole
    cuts = [0]
    with open_bytes(source.path, None) as file:
        while (at := cuts[-1] + target_bytes) < size:
            file.seek(at)
            while (block := file.read(1 << 16)) and not (found := re.search(rb"\n|\r(?=[^\n])", block)):
                at += len(block)
                if at - cuts[-1] > target_bytes + 4 * limits.RECORD_CHARS:
                    return whole  # Reading it will name the line that is too long.
            if not block or not found or at + found.end() >= size:
                break
            cuts.append(at + found.end())
    return [FilePart(path, start, end, source.encoding) for start, end in pairwise([*cuts, size])]


def read_documents(part: FilePart, reading: Reading, notes: Notes | None = None) -> Iterator[tuple[int, str]]:
    """Each document's number in its file, with its text in one or more pieces that end at line ends.

    A text, PDF or Word file is one document, and so is each row of a table. `Unreadable` is raised before
    any text or not at all.
    """
    notes = notes or Notes()
    if part.encoding and part.start:
        source = Source(Path(part.path), "text", encoding=part.encoding)
    else:
        source = open_source(part.path, reading, notes)
    if part.encoding or _is_plain(source, reading):
        yield from (
            (0, block) for block in read_blocks(source, part.start, part.end if part.encoding else None)
        )
    elif source.format in ("pdf", "docx"):
        yield from ((0, piece) for piece in _pieces(read_pages(source, notes)))
    else:
        for number, row in enumerate(rows_of(source, reading, False, notes)):
            text = f"{row.text}\n{row.text_pair}" if row.text_pair else row.text
            if "\r" in text:
                text = text.replace("\r\n", "\n").replace("\r", "\n")
            for piece in _pieces(text):
                yield number, piece


def check_corpus(files: Sequence[File], reading: Reading, sample: int = 20) -> list[str]:
    """Read the start of a few files of each type, spread over the list, and return any warnings."""
    by_type = map_reduce(files, lambda file: extension(file.name))
    count = max(1, sample // max(len(by_type), 1))
    chosen = [file for group in by_type.values() for file in group[:: -(-len(group) // count)]]
    notes, found = Notes(), False
    for file in chosen:
        size = 0
        try:
            for _, text in islice(read_documents(FilePart(file.path, 0, file.size), reading, notes), 1000):
                found, size = found or bool(text.strip()), size + len(text)
                if size >= CHUNK_CHARS // 2:
                    break
        except Unreadable as error:
            notes.warn(file.path, f"will be skipped: {error.reason}.")
    if not found and len(chosen) == len(files):
        raise InputError(" ".join(["None of the files holds any text. Check the path.", *notes.warnings[:3]]))
    return notes.warnings


def _is_plain(source: Source, reading: Reading) -> bool:
    """Prose is full of commas, so a corpus file is a table only by its name or its header."""
    if source.format != "text" or reading.format == "text":
        return source.format == "text"
    names = {cell.strip('"').casefold() for cell in re.split(r"[\t,;]", source.first_line)}
    has_text = not names.isdisjoint(names_for("text", reading.columns))
    return not (has_text and len(names - {""}) > 1 and all(re.fullmatch(r"\w{0,30}", name) for name in names))


def _pieces(text: str) -> Iterator[str]:
    start = 0
    while start < len(text):
        end = text.find("\n", start + CHUNK_CHARS) + 1 or len(text)
        yield text[start:end]
        start = end
