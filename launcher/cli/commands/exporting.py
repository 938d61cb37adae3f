"""`sarto export`."""

from pathlib import Path
from typing import Annotated

import typer

from sarto.launcher.cli.commands.options import DEFAULT_WORKSPACE, WorkspaceOption
from sarto.launcher.terminal import say
from sarto.launcher.workspace.runs import Workspace


def export(
    source: Annotated[
        Path,
        typer.Argument(
            metavar="SOURCE",
            help="A run's name or folder. Or a part of one: encoders/NAME, finetune/GROUP/ENCODER-seedN or "
            "ensembles/NAME.",
        ),
    ],
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")],
    onnx: Annotated[
        bool, typer.Option("--onnx", help="Convert a model to ONNX, which runs on CPUs without torch.")
    ] = False,
    int8: Annotated[
        bool, typer.Option("--int8", help="With --onnx: use 8-bit integers, which are smaller and faster.")
    ] = False,
    max_loss: Annotated[
        float | None,
        typer.Option(metavar="POINTS", help="With --onnx: how far the dev score may fall. By default 1."),
    ] = None,
    dev: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="With --onnx: check on this labelled file, not on the task's dev."),
    ] = None,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Copy a model, an encoder or a whole run into a folder that works elsewhere."""
    from sarto.jobs.models.card import CARD_FILE
    from sarto.launcher import exporting

    done = exporting.export(
        source,
        folder,
        onnx=onnx,
        int8=int8,
        max_loss=max_loss,
        dev=dev,
        workspace=Workspace(workspace),
        tell=say,
    )
    for warning in done.warnings:
        say(f"warning: {warning}", "yellow")
    if done.check:
        say(done.check)
    say(f"Exported. {folder / CARD_FILE} describes it.")
