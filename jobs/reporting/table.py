"""A table, whatever it is shown on, and the ways in which figures are written in its cells."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

NOTHING = "–"
METRIC_NAMES = {
    "weighted_f1": "Weighted F1",
    "macro_f1": "Macro F1",
    "micro_f1": "Micro F1",
    "accuracy": "Accuracy",
}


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

    def needs_padding(self, cell: Cell, column: int) -> bool:
        """Whether the cell lacks a spread that others in its column have, so that means would not line up."""
        return not cell.has_spread and column in self._columns_with_spread

    @cached_property
    def _columns_with_spread(self) -> set[int]:
        return {column for row in self.rows for column, cell in enumerate(row) if cell.has_spread}


def count(value: float | None) -> Cell:
    return number(value, ",.0f")


def number(value: float | None, spec: str = ".2f") -> Cell:
    return Cell(NOTHING if value is None else format(value, spec), {"": value})


def percent(share: float | None, spec: str = ".2f", shade: float | None = None) -> Cell:
    return Cell(NOTHING if share is None else format(100 * share, spec), {"": _percent(share)}, shade)


def spread(mean: float, sd: float | None, strong: bool = False) -> Cell:
    """A mean in percent, with its standard deviation where there are several seeds."""
    text = f"{100 * mean:.2f}" + ("" if sd is None else f" ±{100 * sd:.2f}")
    return Cell(text, {"": _percent(mean), "sd": _percent(sd)}, strong=strong)


def between(ends: Sequence[float] | None, signed: bool = False) -> Cell:
    """An interval in percent."""
    if ends is None:
        return Cell(NOTHING, {"low": None, "high": None})
    low, high = (100 * end for end in ends)
    text = f"{low:+z.2f} to {high:+z.2f}" if signed else f"{low:.1f}–{high:.1f}"
    return Cell(text, {"low": _percent(ends[0]), "high": _percent(ends[1])})


def size(size_bytes: int) -> Cell:
    unit, scale = next(
        (u, s) for u, s in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)) if size_bytes >= s or s == 1e3
    )
    return Cell(f"{size_bytes / scale:.1f} {unit}", {"in bytes": size_bytes})


def setting(value: object) -> str:
    """As a recipe would have it."""
    if isinstance(value, bool) or value is None:
        return {True: "true", False: "false", None: "null"}[value]
    return f"{value:.3g}" if isinstance(value, float) else str(value)


def _percent(share: float | None) -> float | None:
    return None if share is None else round(100 * share, 4)
