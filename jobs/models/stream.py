"""A file of any size through a model: predictions for each row, or scores on its labels."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any, BinaryIO

from more_itertools import always_iterable, constrained_batches

from sarto.configs.atomic import atomically
from sarto.configs.errors import InputError, SartoError
from sarto.configs.schema.reading import Columns, Reading
from sarto.corpus.labelled.labels import Item, TextPair, listed
from sarto.corpus.readers import Notes
from sarto.corpus.readers.columns import MissingColumn
from sarto.corpus.readers.findings import shown
from sarto.corpus.safe_lines import csv_line, json_line
from sarto.jobs.models.folder import model_at, read_model_info
from sarto.jobs.models.lineage import is_refitted, task_columns, task_notation
from sarto.jobs.models.loading import load_predictor
from sarto.jobs.models.settings import PredictSettings
from sarto.jobs.runtime.monitor import Monitor
from sarto.jobs.tasks.kinds import TASK_KINDS
from sarto.jobs.tasks.records import Scores

Items = Iterator[Item]

_ROWS = 2048
_CHARACTERS = 1_000_000


@dataclass(frozen=True)
class Predicted:
    rows: int
    warnings: list[str]


def predict_file(asked: PredictSettings, monitor: Monitor | None = None) -> Predicted:
    """Write an answer for each row, in order. An output file appears when it is whole."""
    info, notes, monitor, rows = read_model_info(asked.model), Notes(), monitor or Monitor(), 0
    output, probabilities = asked.output, asked.probabilities
    as_csv = asked.format == "csv" or (not asked.format and output and output.suffix.lower() == ".csv")
    items = check_prediction(asked, notes)
    with _writing(output) as sink:
        predictor = load_predictor(asked.model, asked.gpu)
        if as_csv:
            # Without the byte order mark, Excel takes a file for the local code page.
            header = csv_line(info.kind.csv_header(info.labels, probabilities) + ["text_pair"] * info.paired)
            sink.write(header.encode("utf-8-sig" if output else "utf-8"))
        for batch in _batches(items):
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


def check_prediction(asked: PredictSettings, notes: Notes) -> Items:
    """Refuse what can be refused without loading the model, and return the file's rows."""
    file, output, reading = asked.file, asked.output, asked.reading
    items = _open(asked.model, file, reading, False, notes)
    if notes.detected.get("format") == "text":
        items = _noting_gaps(items, file, reading.skip_lines + bool(reading.header), notes)
    if output and output.exists() and output.samefile(file):
        raise InputError(f"{output} is the input file. Write the predictions to another.")
    if output and (output.is_dir() or not output.parent.is_dir()):
        raise InputError(f"{output} cannot be written. Name a file in a folder that exists.")
    return items


def evaluate_file(
    model: Path, file: Path, *, reading: Reading | None = None, gpu: bool | None = None
) -> tuple[Scores, list[str]]:
    """Scores on a labelled file, as in `scores.json`, and warnings. Only the labels are kept in memory."""
    info, notes = read_model_info(model := model_at(model)), Notes()
    items = _open(model, file, reading or Reading(), True, notes)
    predictor = load_predictor(model, gpu)
    gold: list[Any] = []
    answers: list[Any] = []
    plain, plain_answers = TASK_KINDS[info.task_kind], []
    for batch in _batches(items):
        inputs = [item.input for item in batch]
        gold += [item.gold for item in batch]
        answers += info.kind.decode(info.labels, found := predictor.probabilities(inputs), inputs)
        plain_answers += plain.decode(info.labels, found, inputs) if info.thresholds else []
    if not gold:
        raise InputError(f"{file} has no rows. Name a file with texts and their labels.")
    scores = info.kind.score(info.labels, gold, answers)
    if info.thresholds:
        scores["without_thresholds"] = plain.score(info.labels, gold, plain_answers)
    if unknown := [c["label"] for c in scores.get("classes", ()) if c["label"] not in info.labels]:
        names = listed(unknown)
        notes.warn(file, f"the model never learnt {names}, so it is wrong on each. Check the spelling.")
    if is_refitted(model):
        notes.warn(model, "it was refitted on train and dev together, so its score on either means nothing.")
    return scores, notes.warnings


def _open(model: Path, file: Path, reading: Reading, labelled: bool, notes: Notes) -> Items:
    """The first row is read at once, so that a wrong file fails before a model is loaded.

    The columns that the model's task named are used where `reading` names none and the file has them.
    """
    info, remembered = read_model_info(model), task_columns(model, str)
    notation = {name: value for name, value in task_notation(model).items() if not getattr(reading, name)}
    given = reading.columns.model_dump(exclude_none=True)
    taken = {column for role in given for column in reading.columns.given(role)}
    optional = {
        r: own for r, own in remembered.items() if r not in given and taken.isdisjoint(always_iterable(own))
    }
    while True:
        tried = reading.model_copy(update={"columns": Columns(**optional, **given), **notation})
        try:
            items = info.kind.read(file, tried, labelled, notes)
            first = list(islice(items, 1))
            _note_numbered_columns(model, file, reading, notes)
            return _as_learnt(first, items, info.paired, file, notes)
        except MissingColumn as error:
            if optional.pop(error.role, None) is None:
                raise


def _as_learnt(first: list[Item], rest: Items, paired: bool, file: Path, notes: Notes) -> Items:
    """The rows with as many texts each as the model learnt from."""
    items = chain(first, rest)
    if not first or isinstance(first[0].input, TextPair) == paired:
        return items
    if paired:
        raise InputError(
            f"{file}: the model takes pairs of texts, and only one was found in a row. Set `columns.text` "
            "and `columns.text_pair`."
        )
    notes.warn(file, "the model learnt from single texts, so the second of each pair is left out.")
    return (item._replace(input=item.text) for item in items)


def _note_numbered_columns(model: Path, file: Path, reading: Reading, notes: Notes) -> None:
    """A header can be looked for in another file. A number may mean something else there."""
    found = notes.detected.get("columns", {})
    for role, number in task_columns(model, int).items():
        guessed = getattr(reading.columns, role) is None and found.get(role, number) != number
        if guessed and notes.detected.get("format") != "text":
            notes.warn(
                file,
                f"the {role} is read from column {shown(found[role])}, and the model's task read it from "
                f"column {number}. If these differ, set `columns.{role}`.",
            )


def _noting_gaps(items: Items, file: Path, line: int, notes: Notes) -> Items:
    """Lines of plain text have no ids, so their answers are matched to them by position."""
    for item in items:
        for empty in range(line + 1, item.line):
            notes.warn(file, "an empty line gets no answer, so later answers move up.", f"line {empty}")
        line = item.line
        yield item


def _batches(items: Items) -> Iterator[tuple[Item, ...]]:
    return constrained_batches(
        items, _CHARACTERS, _ROWS, lambda item: sum(map(len, item.texts)), strict=False
    )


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
