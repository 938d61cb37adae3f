"""`sarto predict`."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from sarto.launcher.cli.commands.options import DEFAULT_WORKSPACE, WorkspaceOption
from sarto.launcher.cli.commands.reading import as_flags, reading_flags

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
    from sarto.launcher.terminal import say

    done = predict_file(model, file, output, reading, output_format, probabilities, gpu)
    for warning in done.warnings:
        say(f"warning: {as_flags(warning)}", style="yellow")
    if not done.rows:
        say(f"warning: {file} has no rows.", style="yellow")
    if output:
        say(f"Predictions for {done.rows:,} row{'s' * (done.rows != 1)}: {output}")
