"""`sarto inspect`: how a file is read."""

import json
import re
import sys
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from sarto.launcher.cli.commands.options import JsonOption
from sarto.launcher.cli.commands.reading import as_flags, reading_flags

_KINDS = Literal["classification", "ner", "corpus"]
_MOST_LISTED = 20


@reading_flags
def inspect(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A file, or a corpus's folder or glob.")],
    reading: Any,
    as_json: JsonOption = False,
    rows: Annotated[bool, typer.Option("--rows", help="Print every row as a line of JSON.")] = False,
    kind: Annotated[
        _KINDS | None, typer.Option(help="What to read it as. By default it is detected.")
    ] = None,
) -> None:
    """Show how a file is read, with its counts and first rows."""
    from sarto.corpus import inspection
    from sarto.corpus.readers import Notes
    from sarto.launcher.terminal import say

    notes = Notes()
    chosen = kind or inspection.kind_of(file, reading)
    if rows:
        for row in inspection.rows_in(file, chosen, reading, notes):
            _print_json(row)
        warnings = notes.warnings
    else:
        summary = inspection.summarise(file, chosen, reading, notes)
        warnings = [] if as_json else summary["warnings"]
        if as_json:
            _print_json(summary, indent=1)
        else:
            _show(summary)
    for warning in warnings:
        say(f"warning: {as_flags(warning)}", style="yellow")


def _print_json(value: Any, indent: int | None = None) -> None:
    """UTF-8 in any locale. What a terminal would obey or take for a line end is escaped."""
    unsafe = "[\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
    text = json.dumps(value, ensure_ascii=False, indent=indent)
    sys.stdout.buffer.write(re.sub(unsafe, lambda match: f"\\u{ord(match[0]):04x}", text).encode() + b"\n")


def _show(summary: dict[str, Any]) -> None:
    from rich.table import Table

    from sarto.launcher.terminal import one_line, out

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
        table((*names, "text"), [(*(row.get(name) or "" for name in names), _excerpt(row)) for row in first])


def _excerpt(row: dict[str, Any]) -> str:
    text: str = row["text"]
    if row.get("tags"):
        pairs = zip(row["tokens"], row["tags"], strict=True)
        text = " ".join(token if tag == "O" else f"{token}/{tag}" for token, tag in pairs)
    return text if len(text) <= 200 else text[:197] + "..."
