"""The stretch of time that accounting is asked about."""

import re
import time
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from sarto.configs.errors import InputError
from sarto.configs.units import parse_duration

DAY = 86400


class Period(NamedTuple):
    """Seconds since the epoch. Zero is now, and a negative number is that long ago."""

    start: int
    end: int = 0

    def at(self, now: int) -> tuple[int, int]:
        start, end = (edge if edge > 0 else max(1, now + edge) for edge in self)
        return start, min(end, now)


def parse_period(since: str, until: str | None = None) -> Period:
    """Each is a date or a time ago. As in `sacct` and `sreport`, a date stands for the start of that day."""
    period = Period(_parse_time("since", since), _parse_time("until", until) if until else 0)
    start, end = period.at(int(time.time()))
    if start >= end:
        raise InputError(
            f"The period is empty: since ({since}) must be before {until or 'now'} and in the past."
        )
    return period


def _parse_time(name: str, text: str) -> int:
    text = text.strip()
    with suppress(ValueError, OverflowError):
        if re.match(r"\d{4}-", text):
            return max(1, int(datetime.fromisoformat(text + "-01" * (len(text) == 7)).timestamp()))
        # Slurm would take a bare 2026 for minutes.
        if not text.isdigit():
            return -parse_duration(text)
    raise InputError(
        f"{name}: '{text}' is not a time. Give a time ago, such as 12h or 30d, "
        "or a date, such as 2026-03, 2026-03-15 or 2026-03-15T08:00."
    )
