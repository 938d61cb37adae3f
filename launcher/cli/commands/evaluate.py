"""`sarto evaluate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sarto.launcher.cli.commands.options import JsonOption
from sarto.launcher.cli.commands.predict import GpuOption, ModelArgument
from sarto.launcher.cli.commands.reading import as_flags, reading_flags

if TYPE_CHECKING:
    from sarto.jobs.tasks.records import Scores


@reading_flags
def evaluate(
    model: ModelArgument,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="Texts with their labels, or tagged tokens.")],
    as_json: JsonOption = False,
    gpu: GpuOption = None,
    *,
    reading: Any,
) -> None:
    """Score a model on a labelled file."""
    import json

    from sarto.jobs.models.stream import evaluate_file
    from sarto.launcher.terminal import say

    scores, warnings = evaluate_file(model, file, reading=reading, gpu=gpu)
    for warning in warnings:
        say(f"warning: {as_flags(warning)}", style="yellow")
    if as_json:
        print(json.dumps(scores, indent=1))
    else:
        _show(scores)


def _show(scores: "Scores") -> None:
    from rich import box
    from rich.table import Table
    from rich.text import Text

    from sarto.jobs.tasks.scored_split import class_cells, headline
    from sarto.launcher.terminal import one_line, out

    overall, by_label = (Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False) for _ in range(2))
    for header in headline(scores):
        overall.add_column(header, justify="right")
    overall.add_row(*headline(scores).values())
    by_label.add_column("Label", overflow="fold")
    for header in ("Precision", "Recall", "F1", "Support"):
        by_label.add_column(header, justify="right", min_width=len(header))
    for one in scores["classes"]:
        by_label.add_row(*(Text(one_line(cell.text)) for cell in class_cells(one)))
    out.print(by_label, "", overall)
