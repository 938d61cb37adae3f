"""How far `predict` or `evaluate` has come, on standard error."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from sarto.launcher.terminal import err, say

_SECONDS_BETWEEN_LINES = 15


@contextmanager
def showing_rows(prints_rows: bool = False) -> Iterator[Callable[[int], None]]:
    """One live line in a terminal, and a line now and then in a log. Rows on the screen need neither."""
    from rich.progress import Progress, SpinnerColumn, TimeElapsedColumn

    started = said = time.monotonic()
    line = Progress(
        *(SpinnerColumn(), TimeElapsedColumn(), "{task.description}"),
        console=err,
        transient=True,
        redirect_stdout=False,
        disable=prints_rows or not err.is_terminal,
    )
    task = line.add_task("Starting", total=None)

    def show(rows: int) -> None:
        nonlocal said
        now = time.monotonic()
        text = f"{rows:,} rows done, {rows / (now - started):,.0f} a second"
        line.update(task, description=text)
        if not err.is_terminal and now - said >= _SECONDS_BETWEEN_LINES:
            say(text)
            said = now

    if line.disable:
        yield show
    else:
        with line:
            yield show
