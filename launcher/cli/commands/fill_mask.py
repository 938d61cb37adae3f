"""`sarto fill-mask`: what encoders would put in a gap."""

import json
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich import box
from rich.text import Text

from sarto.configs.errors import InputError
from sarto.launcher.cli.commands.options import JsonOption
from sarto.launcher.terminal import one_line, out

if TYPE_CHECKING:
    from sarto.jobs.stages.fill_mask.record import Candidate


def fill_mask(
    text: Annotated[str, typer.Argument(metavar="TEXT", help="A text with [MASK] in place of a word.")],
    models: Annotated[
        list[str], typer.Argument(metavar="MODEL...", help="Encoders: folders, or names on the model hub.")
    ],
    top: Annotated[int, typer.Option("--top", "-k", min=1, help="How many candidates to show.")] = 5,
    as_json: JsonOption = False,
) -> None:
    """Show each encoder's candidates for [MASK], side by side."""
    from sarto.jobs.stages.fill_mask.questions import MASK

    masks = text.count(MASK)
    if not masks:
        raise InputError(f"The text has no {MASK}. Write it in place of the word to guess, for any encoder.")
    if any("\ud800" <= character <= "\udfff" for character in text):
        raise InputError("The text is not valid UTF-8. Check the terminal's encoding.")
    folders = [_find(model) for model in models]

    columns = [_guess(folder, text, masks, top) for folder in folders]
    for number, gap in enumerate(zip(*columns, strict=True), 1):
        if as_json:
            for model, candidates in zip(models, gap, strict=True):
                print(json.dumps({"mask": number, "model": model, "candidates": candidates}))
        else:
            _show(models, gap, f"{MASK} {number} of {masks}" if masks > 1 else None)


def _find(model: str) -> Path:
    from sarto.jobs.encoders.loading import read_config
    from sarto.jobs.stages.base import fetch

    folder = Path(model)
    if not folder.is_dir():
        # A name on the hub has one slash at most.
        if folder.exists() or model.startswith((".", "/")) or model.count("/") > 1:
            raise InputError(f"{model} is not a folder. Give an encoder's, such as runs/RUN/encoders/NAME.")
        folder = fetch(model)
    read_config(folder)
    return folder


def _guess(folder: Path, text: str, masks: int, top: int) -> "list[list[Candidate]]":
    from sarto.jobs.stages.fill_mask.guessing import Guesser

    guesser = Guesser(folder)
    blanks = guesser.blanks(text)
    if len(blanks) != masks:
        raise InputError(f"The text holds the mask token of {folder}. Write [MASK] for every gap.")
    return list(guesser.guess(blanks, top))


def _show(models: list[str], gap: "tuple[list[Candidate], ...]", title: str | None) -> None:
    from rich.table import Table

    table = Table(title=Text(title) if title else None, box=box.SIMPLE_HEAD)
    for model in models:
        table.add_column(Text(one_line(model)), overflow="fold")
    for row in zip_longest(*gap):
        table.add_row(*(Text(f"{c['probability']:6.1%}  {one_line(c['word'])}" if c else "") for c in row))
    out.print(table)
