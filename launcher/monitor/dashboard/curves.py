"""A run's curves so far, drawn as in its report."""

import threading
from contextlib import suppress
from pathlib import Path

from sarto.jobs.reporting.chapter import Chart, LiveChart
from sarto.jobs.stages.kinds import CHAPTERS
from sarto.jobs.store.run import Run

_CHARTS_KEPT = 192
_drawn: dict[object, Chart] = {}
# matplotlib's style is global to the process.
_matplotlib = threading.Lock()


def draw_curves(run: Run) -> tuple[list[Chart], list[str]]:
    """Charts, and why any are missing."""
    drawn, problems = [], []
    for live in (live for chapter in CHAPTERS for live in chapter.live_charts(run)):
        try:
            if state := tuple(filter(None, map(_state, live.files))):
                drawn.append(_draw(live, (run.folder, live.name, state)))
        except (OSError, ValueError) as error:
            problems.append(f"The curves of {live.name} cannot be read: {error}")
    return drawn, problems


def _state(file: Path) -> tuple[Path, int, int] | None:
    with suppress(FileNotFoundError):
        if (facts := file.stat()).st_size:
            return file, facts.st_size, facts.st_mtime_ns
    return None


def _draw(live: LiveChart, key: object) -> Chart:
    """The chart that was used longest ago makes room."""
    with _matplotlib:
        _drawn[key] = chart = _drawn.pop(key, None) or live.draw()
        if len(_drawn) > _CHARTS_KEPT:
            del _drawn[next(iter(_drawn))]
        return chart
