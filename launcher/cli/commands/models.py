"""`sarto predict`, `evaluate` and `export`: using a trained model."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from rich import box
from rich.text import Text

from sarto.launcher.cli.commands.options import DEFAULT_WORKSPACE, JsonOption, WorkspaceOption
from sarto.launcher.cli.commands.reading import as_flags, reading_flags
from sarto.launcher.terminal import one_line, out, say

if TYPE_CHECKING:
    from sarto.jobs.tasks.records import Scores

ModelArgument = Annotated[
    Path,
    typer.Argument(
        metavar="MODEL", help="A run's finetune/GROUP/ENCODER-seedN or ensembles/NAME, or an export."
    ),
]
GpuOption = Annotated[
    bool | None, typer.Option("--gpu/--cpu", help="By default, a GPU if there is one.", show_default=False)
]


@reading_flags
def predict(
    model: ModelArgument,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The texts. Any labels are ignored.")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write to this file, not to standard output.")
    ] = None,
    output_format: Annotated[
        Literal["jsonl", "csv"] | None,
        typer.Option("--format", help="By default JSON Lines, or CSV for an output that ends in .csv."),
    ] = None,
    probabilities: Annotated[
        bool,
        typer.Option("--probabilities", help="Give the probability of every class, not only the answer's."),
    ] = False,
    gpu: GpuOption = None,
    site: Annotated[
        str | None,
        typer.Option("--site", help="Predict in a job at this site. With --output, only submit it."),
    ] = None,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    *,
    reading: Any,
) -> None:
    """Predict a label or the entities for each row of a file."""
    if site:
        from sarto.launcher.submit.remote_prediction import predict_as_job

        options = {"format": output_format, "probabilities": probabilities, "gpu": gpu}
        predict_as_job(model, file, output, reading, site, workspace, **options)
        return

    from sarto.jobs.models.stream import predict_file

    done = predict_file(model, file, output, reading, output_format, probabilities, gpu)
    for warning in done.warnings:
        say(f"warning: {as_flags(warning)}", style="yellow")
    if not done.rows:
        say(f"warning: {file} has no rows.", style="yellow")
    if output:
        say(f"Predictions for {done.rows:,} row{'s' * (done.rows != 1)}: {output}")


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
    from sarto.jobs.models.stream import evaluate_file

    scores, warnings = evaluate_file(model, file, reading=reading, gpu=gpu)
    for warning in warnings:
        say(f"warning: {as_flags(warning)}", style="yellow")
    if as_json:
        print(json.dumps(scores, indent=1))
    else:
        _show(scores)


def _show(scores: "Scores") -> None:
    from rich.table import Table

    from sarto.jobs.tasks.scored_split import class_cells, headline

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


def export(
    model: ModelArgument,
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")],
) -> None:
    """Copy a model into a standalone folder, with a model card."""
    from sarto.jobs.models.card import CARD_FILE
    from sarto.jobs.models.export import export_model

    export_model(model, folder)
    say(f"Exported. The model card is {folder / CARD_FILE}")
