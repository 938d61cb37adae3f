"""The queue at one moment, cut down to what a page shows."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from sarto.launcher.monitor.queue import view
from sarto.launcher.monitor.queue.filters import Filter
from sarto.launcher.monitor.queue.snapshot import count_states, take_snapshot

ROWS = 50
_WORDS = {
    *("JOB", "USER", "ACCOUNT", "NAME", "PARTITION", "NODES"),
    *("STATE", "REASON", "WHY", "RUN", "STAGE", "STATUS"),
}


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


def read_queue(wanted: Filter) -> Queue:
    """The tables of `sarto queue`, less that of the partitions, which a page draws as bars."""
    snapshot = take_snapshot(wanted)
    sections = view.lay_out(snapshot, ROWS)
    listings = [_listing(section) for section in sections if section.rows and section.title != "Partitions"]
    return Queue(snapshot, view.messages(snapshot), count_states(snapshot), listings)


def _listing(section: view.Listing) -> PageListing:
    rows = [[view.cell_text(cell).plain for cell in row] for row in section.rows[:ROWS]]
    columns = [(heading, heading not in _WORDS) for heading in section.headers]
    return PageListing(section.title, columns, rows, max(section.total, len(section.rows)) - len(rows))
