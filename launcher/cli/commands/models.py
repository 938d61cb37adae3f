"""`sarto predict`, `evaluate` and `fill-mask`: using a trained model."""

import json
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from rich import box
from rich.table import Table
from rich.text import Text

from sarto.configs.errors import InputError
from sarto.launcher.cli.commands.options import DEFAULT_WORKSPACE, JsonOption, WorkspaceOption
from sarto.launcher.cli.commands.reading import as_flags, reading_flags
from sarto.launcher.terminal import one_line, out, say

if TYPE_CHECKING:
    from sarto.jobs.stages.fill_mask.record import Candidate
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
    """Predict the label, labels, value or entities for each row of a file."""
    from sarto.jobs.models.settings import PredictSettings
    from sarto.jobs.models.stream import predict_file

    options = {"reading": reading, "format": output_format, "probabilities": probabilities, "gpu": gpu}
    asked = PredictSettings(model=model, file=file, output=output, **options)
    if site:
        from sarto.launcher.submit.remote_prediction import predict_as_job

        predict_as_job(asked, site, workspace)
        return
    done = predict_file(asked)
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
        _show_scores(scores)


def _show_scores(scores: "Scores") -> None:
    from sarto.jobs.tasks.scored_split import class_cells, headline

    overall, by_label = (Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False) for _ in range(2))
    for header in headline(scores):
        overall.add_column(header, justify="right")
    overall.add_row(*headline(scores).values())
    if plain := scores.get("without_thresholds"):
        overall.add_row(*headline(plain).values(), "without its thresholds")
    by_label.add_column("Label", overflow="fold")
    for header in ("Precision", "Recall", "F1", "Support"):
        by_label.add_column(header, justify="right", min_width=len(header))
    for one in scores.get("classes", ()):
        by_label.add_row(*(Text(one_line(cell.text)) for cell in class_cells(one)))
    if by_label.row_count:
        out.print(by_label, "")
    out.print(overall)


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
    folders = [_find_encoder(model) for model in models]

    columns = [_guess(folder, text, masks, top) for folder in folders]
    for number, gap in enumerate(zip(*columns, strict=True), 1):
        if as_json:
            for model, candidates in zip(models, gap, strict=True):
                print(json.dumps({"mask": number, "model": model, "candidates": candidates}))
        else:
            _show_candidates(models, gap, f"{MASK} {number} of {masks}" if masks > 1 else None)


def _find_encoder(model: str) -> Path:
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


def _show_candidates(models: list[str], gap: "tuple[list[Candidate], ...]", title: str | None) -> None:
    table = Table(title=Text(title) if title else None, box=box.SIMPLE_HEAD)
    for model in models:
        table.add_column(Text(one_line(model)), overflow="fold")
    for row in zip_longest(*gap):
        table.add_row(*(Text(f"{c['probability']:6.1%}  {one_line(c['word'])}" if c else "") for c in row))
    out.print(table)
