"""A text on each line: alone, or after its label, as fastText and TREC write it."""

import re
from collections.abc import Callable, Iterator, Sequence

from sarto.configs.schema.reading import Reading
from sarto.corpus.readers.columns import repeats
from sarto.corpus.readers.findings import Notes, shown
from sarto.corpus.readers.source import Source, read_lines
from sarto.corpus.readers.table import FileTable, Record, first_items, size_of

_FASTTEXT = re.compile(r"(?<!\S)__label__(\S+)(?: , |\s|$)")
_FIRST_WORD = re.compile(r"""\s*([^\s,;|'"]+)[ \xa0]+\S""")
_CLASS_CODE = re.compile(r"[A-Z]+:[a-z]+")
_CLASS_NUMBER = re.compile(r"[-+]?[0-9]{1,3}")


def open_lines(source: Source, reading: Reading, notes: Notes) -> FileTable:
    notes.detected["format"] = "text"
    return _table(source, reading, None, lambda line: [line])


def open_label_first(source: Source, reading: Reading, notes: Notes) -> FileTable:
    notes.detected["format"] = "label_first"
    marked = "__label__" in source.first_line

    def split(line: str) -> list[object]:
        if (labels := _FASTTEXT.findall(line)) or marked:
            return [labels, _FASTTEXT.sub("", line).strip()]
        label, *rest = line.strip().split(maxsplit=1)
        return [label, "".join(rest)]

    return _table(source, reading, ["label", "text"], split)


def is_fasttext(lines: Sequence[str]) -> bool:
    """A table whose labels have fastText's prefix stays a table."""
    marked = sum(bool(re.match(r"\s*__label__[^\s,;|]+ |[^\t]*[^\s,;|] __label__\w", line)) for line in lines)
    return 2 * marked > len(lines)


def start_with_labels(source: Source, lines: Sequence[str], labelled: bool | None, notes: Notes) -> bool:
    """Whether lines that are no table start with a class's code. Words that may be labels get a warning."""
    firsts = [match[1] for line in lines if (match := _FIRST_WORD.match(line))]
    if len(firsts) < max(4, 0.9 * len(lines)) or len(set(firsts)) < 2:
        return False
    numbers = repeats(firsts) and all(map(_CLASS_NUMBER.fullmatch, firsts))
    if all(map(_CLASS_CODE.fullmatch, firsts)) or (numbers and labelled is not False):
        notes.warn(
            source.path,
            f"the first word of each line, such as {shown(firsts[0])}, is used as its label. Set "
            "`format: label_first` to confirm that, or `format: text` if it is part of the text.",
        )
        return True
    if len(set(firsts)) <= max(3, len(firsts) / 20) and (
        numbers or (labelled is not False and repeats(firsts))
    ):
        notes.warn(
            source.path,
            f"each line starts with one of a few words, such as {shown(firsts[0])}. Set "
            "`format: label_first` if they are labels, or else `format: text` or `delimiter`.",
        )
    return False


def _table(
    source: Source, reading: Reading, names: list[str] | None, split: Callable[[str], list[object]]
) -> FileTable:
    def read(wanted: Sequence[int]) -> Iterator[Record]:
        lines = ((n, split(line)) for n, line in read_lines(source, reading.skip_lines) if line.strip())
        if reading.header:
            next(lines, None)
        return ((n, [cells[index] for index in wanted]) for n, cells in lines)

    width = len(names or [""])
    return FileTable(
        source.path, names, width, [row for _, row in first_items(read(range(width)), size_of)], read
    )
