"""A file of any size through a model: predictions for each row, or scores on its labels."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, Literal

from sarto.configs.atomic import atomically
from sarto.configs.errors import InputError, SartoError
from sarto.configs.schema.reading import Reading
from sarto.corpus.labelled.labels import listed
from sarto.corpus.readers import Notes
from sarto.corpus.spreadsheet import csv_line
from sarto.jobs.models.folder import read_model_info
from sarto.jobs.models.inputs import Batches, open_batches
from sarto.jobs.models.lineage import is_refitted
from sarto.jobs.models.loading import load_predictor
from sarto.jobs.runtime.monitor import Monitor
from sarto.jobs.tasks.answers import json_line
from sarto.jobs.tasks.records import Scores

Format = Literal["jsonl", "csv"]


@dataclass(frozen=True)
class Predicted:
    rows: int
    warnings: list[str]


def predict_file(
    model: Path,
    file: Path,
    output: Path | None = None,
    reading: Reading | None = None,
    output_format: Format | None = None,
    probabilities: bool = False,
    gpu: bool | None = None,
    monitor: Monitor | None = None,
) -> Predicted:
    """Write an answer for each row, in order, to standard output or to `output`, which appears when whole.

    The format is JSON Lines, unless `output` ends in `.csv`. `gpu=None` uses a GPU if there is one.
    """
    info, notes, monitor, rows = read_model_info(model), Notes(), monitor or Monitor(), 0
    as_csv = output_format == "csv" or (not output_format and output and output.suffix.lower() == ".csv")
    batches = check_prediction(model, file, output, reading or Reading(), notes)
    with _writing(output) as sink:
        predictor = load_predictor(model, gpu)
        if as_csv:
            # Without the byte order mark, Excel takes a file for the local code page.
            header = csv_line(info.kind.csv_header(info.labels, probabilities))
            sink.write(header.encode("utf-8-sig" if output else "utf-8"))
        for batch in batches:
            monitor.check()
            answers = info.kind.answer(predictor, [item.input for item in batch], probabilities)
            for item, answer in zip(batch, answers, strict=True):
                rows += 1
                if as_csv:
                    sink.write("".join(map(csv_line, info.kind.csv_rows(rows, item, answer))).encode())
                else:
                    sink.write(json_line(answer if item.id is None else {"id": item.id, **answer}).encode())
            sink.flush()
            monitor.progress(rows, 0, "rows")
    return Predicted(rows, notes.warnings)


def check_prediction(model: Path, file: Path, output: Path | None, reading: Reading, notes: Notes) -> Batches:
    """Refuse what can be refused without loading the model, and return the file's rows in batches."""
    batches = open_batches(model, file, reading, False, notes)
    if notes.detected.get("format") == "text":
        batches = _noting_gaps(batches, file, reading.skip_lines + bool(reading.header), notes)
    if output and output.exists() and output.samefile(file):
        raise InputError(f"{output} is the input file. Write the predictions to another.")
    if output and (output.is_dir() or not output.parent.is_dir()):
        raise InputError(f"{output} cannot be written. Name a file in a folder that exists.")
    return batches


def evaluate_file(
    model: Path, file: Path, *, reading: Reading | None = None, gpu: bool | None = None
) -> tuple[Scores, list[str]]:
    """Scores on a labelled file, as in `scores.json`, and warnings. Only the labels are kept in memory."""
    info, notes = read_model_info(model), Notes()
    batches = open_batches(model, file, reading or Reading(), True, notes)
    predictor = load_predictor(model, gpu)
    gold: list[Any] = []
    answers: list[Any] = []
    for batch in batches:
        inputs = [item.input for item in batch]
        gold += [item.gold for item in batch]
        answers += info.kind.decode(info.labels, predictor.probabilities(inputs), inputs)
    if not gold:
        raise InputError(f"{file} has no rows. Name a file with texts and their labels.")
    scores = info.kind.score(info.labels, gold, answers)
    if unknown := [c["label"] for c in scores.get("classes", ()) if c["label"] not in info.labels]:
        names = listed(unknown)
        notes.warn(file, f"the model never learnt {names}, so it is wrong on each. Check the spelling.")
    if is_refitted(model):
        notes.warn(model, "it was refitted on train and dev together, so its score on either means nothing.")
    return scores, notes.warnings


def _noting_gaps(batches: Batches, file: Path, line: int, notes: Notes) -> Batches:
    """Lines of plain text have no ids, so their answers are matched to them by position."""
    for batch in batches:
        for item in batch:
            for empty in range(line + 1, item.line):
                notes.warn(file, "an empty line gets no answer, so later answers move up.", f"line {empty}")
            line = item.line
        yield batch


@contextmanager
def _writing(output: Path | None) -> Iterator[BinaryIO]:
    if output is None:
        yield sys.stdout.buffer
        return
    # A pipe or a device is written to, since a rename would replace it.
    direct = output.exists() and not output.is_file()
    try:
        with nullcontext(output) if direct else atomically(output.resolve()) as file, file.open("wb") as sink:
            yield sink
    except OSError as error:
        raise SartoError(f"The predictions were not written to {output}: {error}.") from error
