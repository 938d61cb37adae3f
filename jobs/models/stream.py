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
from sarto.corpus.readers import Notes, Row, looks_tagged, read_rows, read_tagged
from sarto.corpus.readers.findings import shown
from sarto.corpus.spreadsheet import csv_line
from sarto.jobs.models.folder import ModelInfo, read_model_info
from sarto.jobs.models.inputs import Item, Reader, open_batches
from sarto.jobs.models.lineage import is_refitted, named_columns, numbered_columns
from sarto.jobs.models.loading import load_predictor
from sarto.jobs.runtime.monitor import Monitor
from sarto.jobs.tasks.answers import answer
from sarto.jobs.tasks.decoding import decode
from sarto.jobs.tasks.metrics import score
from sarto.jobs.tasks.predictions import json_line

Format = Literal["jsonl", "csv"]

_ENTITY_COLUMNS = ("start", "end", "label", "probability", "text")


@dataclass(frozen=True)
class Predicted:
    rows: int
    warnings: list[str]


def predict_file(
    model: Path,
    file: Path,
    output: Path | None = None,
    *,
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
            sink.write((("\ufeff" if output else "") + csv_line(_header(info, probabilities))).encode())
        for batch in batches:
            monitor.check()
            for item, record in zip(batch, answer(predictor, _inputs(batch), probabilities), strict=True):
                rows += 1
                sink.write((_as_csv(rows, item, record) if as_csv else _as_json(item, record)).encode())
            sink.flush()
            monitor.progress(rows, 0, "rows")
    return Predicted(rows, notes.warnings)


def check_prediction(
    model: Path, file: Path, output: Path | None, reading: Reading, notes: Notes
) -> Iterator[list[Item]]:
    """Refuse what can be refused without loading the model, and return the file's rows in batches."""
    tags = read_model_info(model).task_kind == "ner"

    def reader(tried: Reading) -> Reader:
        return read_tagged if tags and looks_tagged(file, tried, expected=True) else read_rows

    batches = open_batches(reader, file, reading, named_columns(model), False, notes)
    _note_numbered_columns(model, file, reading, notes)
    if notes.detected.get("format") == "text":
        batches = _noting_gaps(batches, file, reading.skip_lines + bool(reading.header), notes)
    if output and output.exists() and output.samefile(file):
        raise InputError(f"{output} is the input file. Write the predictions to another.")
    if output and (output.is_dir() or not output.parent.is_dir()):
        raise InputError(f"{output} cannot be written. Name a file in a folder that exists.")
    return batches


def evaluate_file(
    model: Path, file: Path, *, reading: Reading | None = None, gpu: bool | None = None
) -> tuple[dict[str, Any], list[str]]:
    """Scores on a labelled file, as in `scores.json`, and warnings. Only the labels are kept in memory."""
    info, notes = read_model_info(model), Notes()
    reader: Reader = read_tagged if info.task_kind == "ner" else read_rows
    reading = reading or Reading()
    batches = open_batches(lambda _: reader, file, reading, named_columns(model), True, notes)
    _note_numbered_columns(model, file, reading, notes)
    predictor = load_predictor(model, gpu)
    gold: list[Any] = []
    answers: list[Any] = []
    for batch in batches:
        inputs = _inputs(batch)
        gold += [item.label if isinstance(item, Row) else item.tags for item in batch]
        answers += decode(info.task_kind, info.labels, predictor.probabilities(inputs), inputs)
    if not gold:
        raise InputError(f"{file} has no rows. Name a file with texts and their labels.")
    scores = score(info.task_kind, info.labels, gold, answers)
    if unknown := [c["label"] for c in scores["classes"] if c["label"] not in info.labels]:
        listed = ", ".join(map(repr, unknown[:5])) + (
            f" and {len(unknown) - 5:,} more" if unknown[5:] else ""
        )
        notes.warn(file, f"the model never learnt {listed}, so it is wrong on each. Check the spelling.")
    if is_refitted(model):
        notes.warn(model, "it was refitted on train and dev together, so its score on either means nothing.")
    return scores, notes.warnings


def _note_numbered_columns(model: Path, file: Path, reading: Reading, notes: Notes) -> None:
    """A header can be looked for in another file. A number may mean something else there."""
    found = notes.detected.get("columns", {})
    for role, number in numbered_columns(model).items():
        guessed = getattr(reading.columns, role) is None and found.get(role, number) != number
        if guessed and notes.detected.get("format") != "text":
            notes.warn(
                file,
                f"the {role} is read from column {shown(found[role])}, and the model's task read it from "
                f"column {number}. If these differ, set `columns.{role}`.",
            )


def _noting_gaps(batches: Iterator[list[Item]], file: Path, line: int, notes: Notes) -> Iterator[list[Item]]:
    """Lines of plain text have no ids, so their answers are matched to them by position."""
    for batch in batches:
        for item in batch:
            for empty in range(line + 1, item.line):
                notes.warn(file, "an empty line gets no answer, so later answers move up.", f"line {empty}")
            line = item.line
        yield batch


def _inputs(batch: list[Item]) -> list[Any]:
    return [item.text if isinstance(item, Row) else item.tokens for item in batch]


def _as_json(item: Item, record: dict[str, Any]) -> str:
    return json_line(record if item.id is None else {"id": item.id, **record})


def _header(info: ModelInfo, probabilities: bool) -> list[str]:
    if info.task_kind == "ner":
        return ["row", "id", *_ENTITY_COLUMNS]
    return ["id", "label", "probability", *(f"p({label})" for label in info.labels if probabilities), "text"]


def _as_csv(row: int, item: Item, record: dict[str, Any]) -> str:
    """A line for each entity. A row with none still has a line, so that no row goes missing."""
    if "entities" in record:
        found = record["entities"] or [{}]
        return "".join(csv_line([row, item.id, *map(entity.get, _ENTITY_COLUMNS)]) for entity in found)
    each = record.get("probabilities", {}).values()
    return csv_line([item.id, record["label"], record["probability"], *each, item[0]])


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
