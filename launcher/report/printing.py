"""`results.json` on the terminal. To be quick, this reads no other file and imports no numeric library."""

from collections.abc import Sequence
from itertools import pairwise

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from sarto.jobs.reporting.chapter import Paragraph
from sarto.jobs.reporting.table import Table
from sarto.launcher import terminal
from sarto.launcher.compare.tables import brief
from sarto.launcher.report.gather import Results, answers_in, chapters_of
from sarto.launcher.terminal import one_line

_MISSING_NAMED = 8
_NO_SPREAD = " " * len(" ±0.00")


def print_results(results: Results, console: Console = terminal.out) -> None:
    """The main tables. The answers come last, where they stay in view."""
    blocks = [block for chapter, records in chapters_of(results) for block in chapter.brief(records)]
    blocks += brief(results["comparison"]) if "comparison" in results else answers_in(results)[1]
    print_blocks(blocks, console)
    if missing := results["missing"]:
        more = f" and {len(missing) - _MISSING_NAMED} more" if len(missing) > _MISSING_NAMED else ""
        names = ", ".join(missing[:_MISSING_NAMED])
        console.print(Text(one_line(f"The run is unfinished. Missing: {names}{more}."), style="yellow"))


def print_blocks(blocks: Sequence[Table | Paragraph], console: Console = terminal.out) -> None:
    said: set[str] = set()
    for block, following in pairwise([*blocks, None]):
        if isinstance(block, Table):
            _print_table(block, console, said)
        elif block:
            lead = (one_line(f"{block.lead} ") if block.lead else "", "bold")
            console.print(Text.assemble(lead, one_line(block.text), style="yellow" if block.warning else ""))
            console.line(bool(block.lead) or not isinstance(following, Paragraph))


def _print_table(table: Table, console: Console, said: set[str]) -> None:
    """A note that is in `said` stands under an earlier table, and is not repeated."""
    if not (table.printed and table.rows):
        return
    console.print(Text(one_line(table.title), style="bold"))
    console.print(_grid(table, console.width))
    for note in table.notes:
        if note not in said:
            console.print(Text(one_line(note), style="dim"))
    said.update(table.notes)
    console.print()


def _grid(table: Table, room: int) -> RichTable:
    """Where room is short, headers wrap at their spaces and names fold. A figure is never broken."""
    grid = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    columns = [
        [one_line(row[i].text) + _NO_SPREAD * table.needs_padding(row[i], i) for row in table.rows]
        for i in range(len(table.header))
    ]
    roomy = sum(max(map(cell_len, [h, *texts])) + 2 for h, texts in zip(table.header, columns, strict=True))
    for i, (header, texts) in enumerate(zip(map(one_line, table.header), columns, strict=True)):
        if i < table.text_columns:
            grid.add_column(Text(header), overflow="fold")
        else:
            width = max(map(len, texts + ([header] if roomy <= room + 2 else header.split())))
            grid.add_column(Text(header, justify="right"), width=width, overflow="fold")
            texts[:] = [text.rjust(width) for text in texts]  # Rich's own would drop the padding.
    for row, texts in zip(table.rows, map(list, zip(*columns, strict=True)), strict=True):
        grid.add_row(*(Text(t, style="bold" if c.strong else "") for t, c in zip(texts, row, strict=True)))
    return grid
