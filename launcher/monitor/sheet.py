"""What a view of the cluster says, whether a terminal or a page shows it, and its layout in a terminal."""

import os
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from rich.cells import cell_len, set_cell_size
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from sarto.configs.units import format_duration
from sarto.launcher.terminal import one_line

Value = str | int | Text

_WRAPPED = {"WHY": 26, "REASON": 26, "STATUS": 36, "OUTCOME": 20, "SHORT OF": 36, "NOTE": 20, "GPU TYPES": 24}
# Columns of free text share what a narrow terminal has left, in these proportions.
_ROOM = (
    _WRAPPED
    | {"NAME": 16, "STAGE": 14, "SET ON": 20}
    | dict.fromkeys(("USER", "ACCOUNT", "PARTITION", "NODE", "NODES", "RUN", "TYPES"), 10)
)
WORDS = {*_ROOM, "JOB", "STATE", "SETTING", "SHARE"}
"""The headers with words under them. The others have figures."""
NAMES = ("NAME", "STAGE", "RUN", "USER", "ACCOUNT", "PARTITION", "NODE")
_LONGEST = 200


class Listing(NamedTuple):
    title: str
    headers: Sequence[str]
    rows: Sequence[Sequence[Value]]
    total: int = 0
    """How many rows there would be, where only the first were worth making."""

    def page(self, number: int, size: int) -> tuple[Sequence[Sequence[Value]], int]:
        """The rows of a page, from 1, and how many come after them."""
        more = max(self.total, len(self.rows)) - number * size
        return self.rows[(number - 1) * size : number * size], max(0, more)


class Sheet(NamedTuple):
    headline: str
    facts: Sequence[tuple[str, str]] = ()
    """Each a label and its text."""
    listings: Sequence[Listing] = ()
    messages: Sequence[str] = ()
    """What is missing, and why."""


def render_sheet(sheet: Sheet, width: int, limit: int, page: int = 1) -> Group:
    """No table has more than `limit` rows; it then says how many it leaves out."""
    parts: list[RenderableType] = [Text(one_line(sheet.headline), "bold")]
    if sheet.facts:
        facts = Table.grid(padding=(0, 2))
        facts.add_column(style="dim", no_wrap=True)
        facts.add_column(overflow="fold")
        for label, text in sheet.facts:
            facts.add_row(label, Text(one_line(text)))
        parts += ["", facts]
    pages = [(listing, *listing.page(page, limit)) for listing in sheet.listings]
    for listing, rows, more in pages:
        if rows:
            # Tables with the same headers line up.
            alike = [row for other, rows, _ in pages if other.headers == listing.headers for row in rows]
            table = _table(listing.headers, rows, _widths(listing.headers, alike, width))
            parts += ["", Text(one_line(listing.title), "bold"), table]
            if more:
                parts.append(Text(f"and {more:,} more (--page {page + 1})", "dim"))
    if page > 1 and not any(rows for _, rows, _ in pages):
        parts += ["", f"There is no page {page}."]
    return Group(*parts)


def cells_of(listing: Listing, rows: Sequence[Sequence[Value]]) -> list[list[str]]:
    """For a page, where text can wrap."""
    return [
        [cell.plain for cell in row] for row in _cells(listing.headers, rows, [80] * len(listing.headers))
    ]


def shorten(names: Iterable[str], width: int) -> dict[str, str]:
    """Each name cut to `width`. Different names still differ, and stay whole where that takes it."""
    alike = defaultdict(list)
    for name in dict.fromkeys(names):
        alike[_both_ends(name, width)].append(name)
    short = {}
    for text, group in alike.items():
        # The shared start goes, but for the beginning of the word in which they part.
        shared = os.path.commonprefix(group)  # noqa: RUF071
        word = len(shared) - len(shared.rstrip("0123456789").rstrip("abcdefghijklmnopqrstuvwxyz"))
        start = len(shared) - min(word, width // 3)
        for name in group:
            rest = "…" * bool(start) + name[start:]
            cut = rest if cell_len(rest) <= width else set_cell_size(rest, width - 1) + "…"
            short[name] = cut if len(group) > 1 and name != text else text
    counts = Counter(short.values())
    return {name: text if counts[text] == 1 else name for name, text in short.items()}


def _both_ends(name: str, width: int) -> str:
    if cell_len(name) <= width:
        return name
    head = (width - 1) // 3
    return (
        f"{set_cell_size(name, head).rstrip()}…{set_cell_size(name[::-1], width - 1 - head).rstrip()[::-1]}"
    )


def _widths(headers: Sequence[str], rows: Sequence[Sequence[Value]], width: int) -> list[int]:
    """Rich would shrink all columns alike. Here ids and figures stay whole, and only free text gives way."""
    widths = [max(len(name), *(_text(row[n]).cell_len for row in rows)) for n, name in enumerate(headers)]
    flexible = [n for n, name in enumerate(headers) if name in _ROOM]
    for _ in range(sum(widths) + 2 * (len(widths) - 1) - width if flexible else 0):
        widest = max(flexible, key=lambda n: widths[n] / _ROOM[headers[n]])
        widths[widest] = max(1, widths[widest] - 1)
    return widths


def _table(headers: Sequence[str], rows: Sequence[Sequence[Value]], widths: Sequence[int]) -> Table:
    table = Table(box=None, pad_edge=False, header_style="dim")
    for name, size in zip(headers, widths, strict=True):
        header = Text(name, overflow="ellipsis")
        table.add_column(header, width=size, justify="left" if name in WORDS else "right", overflow="fold")
    for row in _cells(headers, rows, widths):
        table.add_row(*row)
    return table


def _cells(
    headers: Sequence[str], rows: Sequence[Sequence[Value]], widths: Sequence[int]
) -> list[list[Text]]:
    cells = [[_text(value) for value in row] for row in rows]
    for n, header in enumerate(headers):
        if header in NAMES:
            short = shorten((one_line(row[n]) for row in rows), widths[n])
            for row, shown in zip(rows, cells, strict=True):
                shown[n] = Text(short[one_line(row[n])])
    return cells


def _text(value: Value) -> Text:
    if isinstance(value, Text):
        return value
    text = f"{value:,}" if isinstance(value, int) else value
    return Text(one_line(text if len(text) <= _LONGEST else f"{text[:_LONGEST]}…"))


def span(seconds: float | None) -> str:
    """The two largest units, such as 1d2h."""
    if seconds is None:
        return "-"
    unit = 3600 if seconds >= 86400 else 60 if seconds >= 600 else 1
    return format_duration(max(0, seconds) // unit * unit)


def moment(at: int | None, form: str = "%Y-%m-%d %H:%M") -> str:
    return time.strftime(form, time.localtime(at)) if at else "-"


def hours(amount: float) -> str:
    return f"{amount:,.0f}" if amount >= 100 else f"{amount:.1f}"


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.0%}"


def memory(size_bytes: float) -> str:
    """In Slurm's own units, which are powers of two."""
    unit, size = next(((u, s) for u, s in (("T", 2**40), ("G", 2**30)) if size_bytes >= s), ("M", 2**20))
    return f"{size_bytes / size:.{0 if unit == 'M' else 1}f}".removesuffix(".0") + unit if size_bytes else "0"


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'s' * (count != 1)}"
