"""`sarto export`."""

from pathlib import Path
from typing import Annotated

import typer

from sarto.launcher.cli.commands.predict import ModelArgument


def export(
    model: ModelArgument,
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")],
) -> None:
    """Copy a model into a standalone folder, with a model card."""
    from sarto.jobs.models.card import CARD_FILE
    from sarto.jobs.models.export import export_model
    from sarto.launcher.terminal import say

    export_model(model, folder)
    say(f"Exported. The model card is {folder / CARD_FILE}")
