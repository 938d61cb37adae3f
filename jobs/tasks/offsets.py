"""From entities by character offset to words with tags. Whatever does not fit is reported by row."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from sarto.configs.errors import InputError
from sarto.configs.schema.reading import Reading
from sarto.corpus.readers import Notes
from sarto.corpus.readers.findings import shown
from sarto.corpus.readers.formats.annotations import Annotated, Mark, read_annotated
from sarto.jobs.tasks.words import unit_spans

_SPELT_OUT = 10
_MOST_CUT = 0.25


def read_offsets(
    path: Path | str, reading: Reading, labelled: bool | None, notes: Notes
) -> Iterator[tuple[Annotated, list[str], list[str] | None]]:
    """Each row that has words, with those and their BIO tags."""
    tagger = _Tagger(path, notes)
    for row in read_annotated(path, reading, labelled, notes):
        if not (units := unit_spans(row.text)):
            notes.warn(path, "an empty text is left out.", row.place)
            continue
        words = [row.text[start:end] for start, end in units]
        yield row, words, None if row.marks is None else tagger.tags(row, row.marks, units)
    tagger.finish()


@dataclass
class _Tagger:
    path: Path | str
    notes: Notes
    marks: int = 0
    faults: Counter[str] = field(default_factory=Counter)
    first_cut: str = ""
    later: dict[str, list[str]] = field(default_factory=dict)
    """The places of the faults that were too many to spell out."""

    def tags(self, row: Annotated, marks: list[Mark], units: list[tuple[int, int]]) -> list[str]:
        """Of entities that overlap, the longest is kept."""
        starts, ends = zip(*units, strict=True)
        tags, owners = ["O"] * len(units), dict[int, str]()
        self.marks += len(marks)
        for start, end, label in sorted(marks, key=lambda mark: mark.start - mark.end):
            first, after = bisect_right(ends, start), bisect_left(starts, end)
            entity = f"{label} {shown(row.text[start:end])} ({start} to {end})"
            if first >= after:
                self._report("hold no word", row, f"{entity} holds no word, and is left out.")
                continue
            if rival := next((owners[word] for word in range(first, after) if word in owners), None):
                self._report("overlap another", row, f"{entity} overlaps {rival}, and is left out.")
                continue
            if starts[first] < start or ends[after - 1] > end:
                whole = shown(row.text[starts[first] : ends[after - 1]])
                self.first_cut = self.first_cut or f"{row.place}: {entity} cuts {whole}"
                self._report("cut a word", row, f"{entity} cuts a word, and is read as {whole}.")
            elif (starts[first], ends[after - 1]) != (start, end):
                self.notes.warn(self.path, "spaces at an entity's ends are not part of it.", row.place)
            tags[first:after] = [f"B-{label}", *[f"I-{label}"] * (after - first - 1)]
            owners |= dict.fromkeys(range(first, after), entity)
        return tags

    def finish(self) -> None:
        if (cut := self.faults["cut a word"]) > max(_SPELT_OUT, _MOST_CUT * self.marks):
            raise InputError(
                f"{self.path} {self.first_cut}, and {cut:,} of the {self.marks:,} entities cut a word. "
                "The offsets seem to count something else. Count characters from 0, with the end excluded: "
                "not bytes or tokens, and in the text as it stands in the file."
            )
        for fault, places in self.later.items():
            where = ", ".join(dict.fromkeys(places))
            self.notes.others.append(f"{self.path}: {len(places):,} more entities {fault}, in {where}.")

    def _report(self, fault: str, row: Annotated, message: str) -> None:
        self.faults[fault] += 1
        if self.faults[fault] <= _SPELT_OUT:
            self.notes.others.append(f"{self.path} {row.place}: {message}")
        else:
            self.later.setdefault(fault, []).append(row.place)
