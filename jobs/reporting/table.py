"""A table, whatever it is shown on, and the ways in which figures are written in its cells."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from sarto.configs.task_kinds import METRICS, SHARE, Measure
from sarto.configs.units import format_number

NOTHING = "–"

_MOST_DECIMALS = 12


@dataclass(frozen=True)
class Cell:
    text: str
    values: dict[str, str | float | None] = field(default_factory=dict)
    """What a CSV file holds instead of `text`: a column each, named by the header and the key."""
    shade: float | None = None
    """Its colour in a heat map, from 0 to 1."""
    strong: bool = False

    @property
    def has_spread(self) -> bool:
        return self.values.get("sd") is not None


@dataclass(frozen=True)
class Table:
    name: str
    """Its files' name. Its parts are joined by dots, which no name in a recipe has."""
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    notes: Sequence[str] = ()
    text_columns: int = 1
    """How many columns hold words. They come first, and the others hold figures."""
    printed: bool = True
    """Whether the terminal shows it too."""
    preview: int | None = None
    """How many rows the page shows, where its files have more."""

    @property
    def is_matrix(self) -> bool:
        """Whether all its figures are shaded. A phone keeps such a grid, and shows other rows as cards."""
        shades = [cell.shade for row in self.rows for cell in row[self.text_columns :]]
        return bool(shades) and None not in shades

    def needs_padding(self, cell: Cell, column: int) -> bool:
        """Whether the cell lacks a spread that others in its column have, so that means would not line up."""
        return not cell.has_spread and column in self._columns_with_spread

    @cached_property
    def _columns_with_spread(self) -> set[int]:
        return {column for row in self.rows for column, cell in enumerate(row) if cell.has_spread}


def count(value: float | None) -> Cell:
    return number(value, ",.0f")


def number(value: float | None, spec: str = ".2f") -> Cell:
    return Cell(NOTHING if value is None else format_number(value, spec), {"": value})


def percent(share: float | None, spec: str = ".2f", shade: float | None = None) -> Cell:
    return Cell(NOTHING if share is None else format(100 * share, spec), {"": _exact(SHARE, share)}, shade)


def score(metric: str, value: float | None, signed: bool = False) -> Cell:
    """A metric's value, in that metric's own form. One that `METRICS` lacks is a share."""
    measure = METRICS.get(metric, SHARE)
    text = NOTHING if value is None else _written(measure, value, value, signed)
    return Cell(text, {"": _exact(measure, value)})


def spread(mean: float, sd: float | None, strong: bool = False, metric: str = "") -> Cell:
    """A mean `score`, with its standard deviation where there are several seeds."""
    measure = METRICS.get(metric, SHARE)
    text = _written(measure, mean, mean) + ("" if sd is None else f" ±{_written(measure, sd, mean)}")
    return Cell(text, {"": _exact(measure, mean), "sd": _exact(measure, sd)}, strong=strong)


def between(ends: Sequence[float] | None, signed: bool = False, metric: str = "") -> Cell:
    """An interval of a `score`, with enough decimals to tell its ends apart.

    One that has no width was stored by an earlier release, and says nothing.
    """
    if ends is None or ends[0] == ends[1]:
        return Cell(NOTHING, {"low": None, "high": None})
    measure, (low, high) = METRICS.get(metric, SHARE), ends
    for more in range(-1 if measure.unit == "share" and not signed else 0, _MOST_DECIMALS):
        first, last = (_written(measure, end, max(-low, high), signed, more) for end in ends)
        if first != last:
            break
    text = first + (" to " if signed or low < 0 else "–") + last
    return Cell(text, {"low": _exact(measure, low), "high": _exact(measure, high)})


def size(size_bytes: int) -> Cell:
    unit, scale = next(
        (u, s) for u, s in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)) if size_bytes >= s or s == 1e3
    )
    return Cell(f"{size_bytes / scale:.1f} {unit}", {"in bytes": size_bytes})


def setting(value: object) -> str:
    """As a recipe would have it."""
    if isinstance(value, bool) or value is None:
        return {True: "true", False: "false", None: "null"}[value]
    return format_number(value, ".3g") if isinstance(value, float) else str(value)


def _written(measure: Measure, value: float, like: float, signed: bool = False, more: int = 0) -> str:
    """An error can have any size, so it gets the decimals that show three or four digits of `like`."""
    decimals = {"share": 2, "correlation": 3}.get(measure.unit)
    if decimals is None:
        power = math.floor(math.log10(abs(like) or 1))
        decimals = max(0, 3 - power) if power >= 0 else 2 - power
    return format(measure.scale * value, f"{'+' * signed}z,.{decimals + more}f")


def _exact(measure: Measure, value: float | None) -> float | None:
    if value is None:
        return None
    return round(100 * value, 4) if measure.unit == "share" else float(f"{value:.6g}")
