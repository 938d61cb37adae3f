"""A row's several labels, as people and their tools write them."""

import ast
import json
import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from statistics import mode
from typing import Any

from sarto.configs.errors import InputError
from sarto.configs.schema.reading import Reading
from sarto.corpus.readers.findings import shown
from sarto.corpus.readers.printed_lists import listed_in
from sarto.corpus.readers.rows import label_name
from sarto.corpus.readers.table import cell_text

_SEPARATORS = "\n|;,#"  # The later ones are likelier to be part of a label.
_TICKS = {
    **dict.fromkeys(("1", "true", "yes", "y", "x"), True),
    **dict.fromkeys(("0", "false", "no", "n", ""), False),
}


class LabelCells:
    """Reads the cells of one column, in the notation that its first cells show."""

    def __init__(self, sample: Sequence[Any], reading: Reading) -> None:
        self._reading = reading
        plain, given = [c for c in map(_unwrapped, sample) if isinstance(c, str)], reading.label_separator
        self.separators = [given] if given else _separators_in("".join(plain))
        """Those that the sample has. Cells are split at the first."""
        whole = [cell for cell in dict.fromkeys(plain) if self._parts(cell) == [cell]]
        self.unsplit = None if self.separators else look_like_lists(whole, " /+")
        """A cell that counts as one label and seems to hold several."""
        self._width = _flags_in([parts for cell in sample if (parts := self._parts(cell))])
        """Where every cell has a 0 or 1 for each label, how many labels that is."""

    def labels(self, cell: Any, place: str) -> list[str]:
        """Sorted, and each once."""
        cell = _unwrapped(cell)
        if isinstance(cell, dict):
            names = [str(name) for name, flag in cell.items() if ticked(flag, str(name), place)]
        elif (parts := self._parts(cell)) and self._width:
            if len(parts) != self._width:
                raise InputError(
                    f"{place}: {shown(cell)} has {len(parts)} flags, and most rows have {self._width}. "
                    "Give each row a 0 or 1 for every label."
                )
            names = [str(n) for n, flag in enumerate(parts) if ticked(flag, str(n), place)]
        else:
            names = [_name(part, place) for part in parts]
        found = {label_name(name, self._reading, place) for name in names if name}
        return sorted(name for name in found if name is not None)

    def _parts(self, cell: Any) -> list[Any]:
        cell = _unwrapped(cell)
        if not isinstance(cell, str):
            return cell if isinstance(cell, list) else [] if cell is None else [cell]
        separators = self.separators or _separators_in(cell)
        if separators and separators[0] in cell:
            return [part for part in cell.split(separators[0]) if part.strip()]
        return cell.split() if re.fullmatch(r"[0-9\s]*", cell) else [cell]


def ticked(cell: Any, label: str, place: str) -> bool:
    """Whether a row has the label that this cell is for."""
    if (tick := _tick(cell)) is None:
        raise InputError(f"{place}: the label {shown(label)} is marked {shown(cell)}. Write 1 or 0.")
    return tick


def look_like_lists(labels: Collection[str], separators: str = _SEPARATORS) -> str | None:
    """One of these single labels that seems to hold several, if any does.

    Levels, as in `food#price`, each keep to their place. The items of a list do not.
    """
    for label in labels:
        if isinstance(parts := _unwrapped(label), list | dict) and len(parts) > 1:
            return label
    for separator in separators:
        places = defaultdict(set)
        for label in labels:
            for place, part in enumerate(label.split(separator)):
                places[part.strip()].add(place if separator in label else None)
        for label in labels:
            if separator in label and any(len(places[part.strip()]) > 1 for part in label.split(separator)):
                return label
    return None


def _flags_in(rows: Sequence[list[Any]]) -> int | None:
    """How many flags the rows have, unless they are lists of labels, in which 0 and 1 would not repeat."""
    ticks = [flags for row in rows if len(row) > 1 and None not in (flags := list(map(_tick, row)))]
    repeat = any(len(set(flags)) < len(flags) for flags in ticks)
    if 2 * len(ticks) > len(rows) and (repeat or len(ticks) == len(rows)):
        return mode(map(len, ticks))
    return None


def _separators_in(text: str) -> list[str]:
    return [separator for separator in _SEPARATORS if separator in text]


def _unwrapped(cell: Any) -> Any:
    """A list or mapping that JSON, Python, NumPy or PostgreSQL wrote as text, as what it was."""
    if not isinstance(cell, str):
        return cell
    text = cell.strip()
    if text[:1] + text[-1:] not in ("[]", "{}", "()"):
        return text
    inner = text[1:-1]
    if (items := listed_in(f"[{inner}]")) is not None:
        return items
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            if isinstance(found := parse(text), dict):
                return found
    if re.search(r"[][(){}]", inner):
        return text
    return [part.strip().strip('"') for part in inner.split(",") if part.strip()]


def _tick(cell: Any) -> bool | None:
    text = cell_text(cell)
    return None if text is None else _TICKS.get(re.sub(r"(?<=\d)[.,]0*$", "", text.strip().lower()))


def _name(part: Any, place: str) -> str:
    if (text := cell_text(part)) is None:
        raise InputError(
            f"{place}: {shown(part)} is not a label's name. Check `columns.label`, or set `kind: ner` for "
            "spans."
        )
    return text.strip()
