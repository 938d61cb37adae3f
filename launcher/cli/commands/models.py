"""`sarto predict`, `evaluate` and `fill-mask`: using a trained model."""

import json
from collections.abc import Iterable
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from rich import box
from rich.table import Table
from rich.text import Text

from sarto.configs.errors import InputError
from sarto.configs.unfinished import explain_unfinished
from sarto.launcher.cli.commands.options import DEFAULT_WORKSPACE, JsonOption, WorkspaceOption
from sarto.launcher.cli.commands.reading import as_flags, reading_flags
from sarto.launcher.cli.commands.row_progress import showing_rows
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
    files: Annotated[
        list[str],
        typer.Argument(
            metavar="FILE...",
            help="Files, folders or globs of texts, or - for standard input. Labels are ignored.",
        ),
    ],
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", help="Write to this file. Its extension sets the format and compression."
        ),
    ] = None,
    output_format: Annotated[
        Literal["jsonl", "csv", "tsv", "parquet"] | None,
        typer.Option("--format", help="By default the output's extension decides, or else it is JSON Lines."),
    ] = None,
    probabilities: Annotated[
        bool,
        typer.Option("--probabilities", help="Give the probability of every class, not only the answer's."),
    ] = False,
    keep: Annotated[
        list[str] | None,
        typer.Option("--keep", help="Copy this input column, by header or number. Can be repeated."),
    ] = None,
    keep_all: Annotated[bool, typer.Option("--keep-all", help="Copy all of the input's columns.")] = False,
    gpu: GpuOption = None,
    site: Annotated[
        str | None,
        typer.Option("--site", help="Predict in jobs at this site. With --output, only submit them."),
    ] = None,
    wait: Annotated[
        bool, typer.Option("--wait", help="With --site and --output, wait for the jobs.")
    ] = False,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    *,
    reading: Any,
) -> None:
    """Predict the label, labels, value or entities for each row of some files."""
    from sarto.corpus.readers import Notes
    from sarto.jobs.models.folder import model_at, read_model_info
    from sarto.jobs.models.input_files import find_files
    from sarto.jobs.models.settings import PredictSettings
    from sarto.jobs.models.stream import Predicted, predict_files

    read_model_info(model_at(model))  # Before any wait for standard input.
    on_screen = not output and out.is_terminal
    if on_screen and output_format == "parquet":
        raise InputError("Parquet cannot be shown in a terminal. Name a file with --output.")
    with find_files(files, notes := Notes()) as found:
        _warn(notes.warnings)
        asked = PredictSettings(
            model=model,
            files=tuple(found),
            with_file=len(found) > 1 or not (found[0].is_copy or found[0].name == files[0]),
            reading=reading,
            output=output,
            format=output_format,
            probabilities=probabilities,
            keep=tuple(keep or ()),
            keep_all=keep_all,
            gpu=gpu,
        )
        done: Predicted | None
        if site:
            from sarto.launcher.submit.remote_prediction import predict_as_job

            done = predict_as_job(asked, site, workspace, wait)
        else:
            with showing_rows(on_screen) as show:
                done = predict_files(asked, show)
    if done:
        _warn(done.warnings)
        if output:
            say(f"Predictions for {done.rows:,} row{'s' * (done.rows != 1)}: {output}")


@reading_flags
def evaluate(
    model: ModelArgument,
    file: Annotated[
        str, typer.Argument(metavar="FILE", help="Labelled texts or tagged tokens, or - for standard input.")
    ],
    as_json: JsonOption = False,
    gpu: GpuOption = None,
    *,
    reading: Any,
) -> None:
    """Score a model on a labelled file."""
    from sarto.jobs.models.input_files import by_their_names, rereadable
    from sarto.jobs.models.stream import evaluate_file

    with rereadable(file) as found, by_their_names([found]) as reword, showing_rows() as show:
        scores, warnings = evaluate_file(model, found.path, reading=reading, gpu=gpu, on_rows=show)
    _warn(map(reword, warnings))
    if as_json:
        print(json.dumps(scores, indent=1))
    else:
        _show_scores(scores)


def _warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        say(f"warning: {as_flags(warning)}", style="yellow")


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
    if unfinished := explain_unfinished(folder):
        raise InputError(unfinished)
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
