"""`sarto inspect`: how a file is read."""

import sys
from collections import Counter
from collections.abc import Callable
from operator import itemgetter
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from rich.table import Table

from sarto.configs.task_kinds import KindName
from sarto.launcher.cli.commands.options import JsonOption
from sarto.launcher.cli.commands.reading import as_flags, reading_flags
from sarto.launcher.terminal import one_line, out, say

_MOST_LISTED = 20


@reading_flags
def inspect(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A file, or a corpus's folder or glob.")],
    reading: Any,
    as_json: JsonOption = False,
    rows: Annotated[bool, typer.Option("--rows", help="Print every row as a line of JSON.")] = False,
    kind: Annotated[
        Literal[KindName, "corpus"] | None,
        typer.Option(help="What to read it as. By default it is detected."),
    ] = None,
) -> None:
    """Show how a file is read, with its counts and first rows."""
    from sarto.corpus.inspection import is_corpus, pieces, summarise_corpus
    from sarto.corpus.readers import Notes, list_files
    from sarto.corpus.safe_lines import json_line
    from sarto.jobs.tasks.inspection import rows_in, summarise
    from sarto.jobs.tasks.kinds import TASK_KINDS, detect_kind

    name = kind or ("corpus" if is_corpus(file, reading) else detect_kind(file, reading))
    task, notes = TASK_KINDS.get(name), Notes()
    if rows:
        if task:
            found = rows_in(file, task, reading, notes, Counter(), Counter())
        else:
            found = pieces(list_files([file]).files, reading, notes)
        sys.stdout.buffer.writelines(json_line(row).encode() for row in found)
        warnings = notes.warnings
    else:
        summary: dict[str, Any] = {"file": str(file), "kind": name}
        summary |= summarise(file, task, reading) if task else summarise_corpus(file, reading)
        warnings = [] if as_json else summary["warnings"]
        if as_json:
            sys.stdout.buffer.write(json_line(summary, indent=1).encode())
        else:
            _show(summary, task.excerpt if task else itemgetter("text"))
    for warning in warnings:
        say(f"warning: {as_flags(warning)}", style="yellow")


def _show(summary: dict[str, Any], excerpt: Callable[[Any], str]) -> None:
    def table(headers: tuple[str, ...], rows: list[tuple[Any, ...]]) -> None:
        shown = Table(*headers, box=None, pad_edge=False)
        for column in shown.columns:
            column.overflow = "fold"
        for row in rows[:_MOST_LISTED]:
            shown.add_row(*(f"{cell:,}" if type(cell) is int else one_line(cell) for cell in row))
        out.print()
        out.print(shown)
        if len(rows) > _MOST_LISTED:
            out.print(f"and {len(rows) - _MOST_LISTED:,} more, which --json lists")

    for name, value in summary.items():
        if name == "columns":
            value = ", ".join(f"{role}: {column}" for role, column in value.items())
        elif name == "left_out":
            value = ", ".join(map(str, value))
        elif name == "delimiter" and value:
            value = {"\t": "tab", ",": "comma", ";": "semicolon", " ": "space"}.get(value, value)
        elif isinstance(value, bool):
            value = "yes" if value else "no"
        elif isinstance(value, int):
            value = f"{value:,}" if value or name != "skip_lines" else None
        if isinstance(value, str):
            out.print(f"{name:<12} {one_line(value)}", soft_wrap=True)
    if summary.get("labels"):
        table(("label", "count"), list(summary["labels"].items()))
    if summary.get("skipped"):
        table(("skipped", "reason"), [(file["name"], file["reason"]) for file in summary["skipped"]])
    if first := summary["first_rows"]:
        names = [name for name in ("file", "id", "label") if any(row.get(name) for row in first)]
        texts = [text if len(text) <= 200 else text[:197] + "..." for text in map(excerpt, first)]
        rows = zip(first, texts, strict=True)
        table((*names, "text"), [(*(row.get(name) or "" for name in names), text) for row, text in rows])
