"""The queue at one moment, cut down to what a page shows."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from rich.text import Text

from sarto.launcher.monitor.queue import view
from sarto.launcher.monitor.queue.snapshot import count_states

ROWS = 50
_WORDS = {
    *("JOB", "USER", "ACCOUNT", "NAME", "PARTITION", "NODES"),
    *("STATE", "REASON", "WHY", "RUN", "STAGE", "STATUS"),
}
_LONGEST_CELL = 200


@dataclass(frozen=True)
class PageListing:
    title: str
    columns: list[tuple[str, bool]]
    """Each heading, and whether figures stand under it."""
    rows: list[list[str]]
    left_out: int


@dataclass(frozen=True)
class Queue:
    snapshot: dict[str, Any]
    messages: list[str]
    jobs: Counter[str] | None
    listings: list[PageListing]


def lay_out(snapshot: dict[str, Any]) -> Queue:
    """The tables of `sarto queue`, less that of the partitions, which a page draws as bars."""
    sections = view.lay_out(snapshot, ROWS)
    listings = [_listing(section) for section in sections if section.rows and section.title != "Partitions"]
    return Queue(snapshot, view.messages(snapshot), count_states(snapshot), listings)


def _listing(section: view.Listing) -> PageListing:
    rows = [[_cell(cell) for cell in row] for row in section.rows[:ROWS]]
    columns = [(heading, heading not in _WORDS) for heading in section.headers]
    return PageListing(section.title, columns, rows, max(section.total, len(section.rows)) - len(rows))


def _cell(cell: view.Cell) -> str:
    text = cell.plain if isinstance(cell, Text) else f"{cell:,}" if isinstance(cell, int) else cell
    return text if len(text) <= _LONGEST_CELL else f"{text[:_LONGEST_CELL]}…"
