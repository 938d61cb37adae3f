"""Files of any size through a model: predictions for each row, or scores on its labels."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, TypeVar

from more_itertools import constrained_batches, consume

from sarto.configs.errors import InputError
from sarto.configs.schema.reading import Reading
from sarto.corpus.labelled.labels import Item, listed
from sarto.corpus.readers import Notes
from sarto.jobs.models.folder import Predictor, model_at, read_model_info
from sarto.jobs.models.input_files import by_their_names
from sarto.jobs.models.input_rows import OpenFile, RowReader
from sarto.jobs.models.kept_columns import Cells, KeptColumns
from sarto.jobs.models.lineage import is_refitted
from sarto.jobs.models.loading import load_predictor
from sarto.jobs.models.output_file import DELIMITERS, Answered, output_format, write_answers
from sarto.jobs.models.settings import InputFile, PredictSettings
from sarto.jobs.runtime.signals import beat
from sarto.jobs.tasks.kinds import TASK_KINDS
from sarto.jobs.tasks.records import Scores

T = TypeVar("T")
OnRows = Callable[[int], object]
"""Is told how many rows are done."""

_ROWS = 2048
_CHARACTERS = 1_000_000


@dataclass(frozen=True)
class Predicted:
    rows: int
    warnings: list[str]


class _Row(NamedTuple):
    item: Item
    file: str
    kept: Cells


def predict_files(
    asked: PredictSettings,
    on_rows: OnRows | None = None,
    predictor: Predictor | None = None,
    stdout: BinaryIO | None = None,
) -> Predicted:
    """Write an answer for each row, in order."""
    kept, notes, count = check_prediction(asked), list[Notes](), 0
    model = predictor or load_predictor(asked.model, asked.gpu)

    def answered() -> Iterator[list[Answered]]:
        nonlocal count
        for batch in _batches(_rows(asked, notes), lambda row: row.item):
            answers = model.info.kind.answer(model, [row.item.input for row in batch], asked.probabilities)
            yield [Answered(*row, answer) for row, answer in zip(batch, answers, strict=True)]
            count += len(batch)
            if on_rows:
                on_rows(count)

    with by_their_names(asked.files) as reword:
        write_answers(asked, model.info, kept, answered(), stdout)
    return Predicted(count, list(dict.fromkeys(reword(w) for own in notes for w in own.warnings)))


def input_batches(asked: PredictSettings) -> Iterator[list[Any]]:
    """What `predict_files` gives its model, batch by batch."""
    rows = _rows(asked.model_copy(update={"keep": (), "keep_all": False}), [])
    with by_their_names(asked.files):
        yield from ([row.item.input for row in batch] for batch in _batches(rows, lambda row: row.item))


def check_prediction(asked: PredictSettings, most_files: int | None = None) -> list[str]:
    """Refuse what the files' first rows and the output's name show to be wrong. Returns the kept columns."""
    reader, output, names = RowReader(asked.model, asked.reading, False), asked.output, dict[str, int]()
    output_format(asked)
    if output and (output.is_dir() or not output.parent.is_dir()):
        raise InputError(f"{output} cannot be written. Name a file in a folder that exists.")
    with by_their_names(asked.files):
        for file in asked.files[:most_files]:
            beat()
            opened = reader.open(file.path)
            if kept := _kept(asked, file, opened, quickly=most_files is not None):
                consume(islice(kept.beside(opened.items()), 2))
                names |= kept.indices
    if output and output.exists() and any(output.samefile(file.path) for file in asked.files):
        raise InputError(f"{output} is the input file. Write the predictions to another.")
    return list(names)


def evaluate_file(
    model: Path,
    file: Path,
    *,
    reading: Reading | None = None,
    gpu: bool | None = None,
    on_rows: OnRows | None = None,
    predictor: Predictor | None = None,
) -> tuple[Scores, list[str]]:
    """Scores on a labelled file, as in `scores.json`, and warnings. Only the labels are kept in memory."""
    info = read_model_info(model := model_at(model))
    opened = RowReader(model, reading or Reading(), True).open(Path(file))
    predictor, notes = predictor or load_predictor(model, gpu), opened.notes
    gold: list[Any] = []
    answers: list[Any] = []
    plain, plain_answers = TASK_KINDS[info.task_kind], []
    for batch in _batches(opened.items(), lambda item: item):
        inputs = [item.input for item in batch]
        gold += [item.gold for item in batch]
        answers += info.kind.decode(info.labels, found := predictor.probabilities(inputs), inputs)
        plain_answers += plain.decode(info.labels, found, inputs) if info.thresholds else []
        if on_rows:
            on_rows(len(gold))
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


def _rows(asked: PredictSettings, notes: list[Notes]) -> Iterator[_Row]:
    """Of one file after another. Each file's notes are added to `notes`."""
    reader = RowReader(asked.model, asked.reading, False)
    for file in asked.files:
        opened = reader.open(file.path)
        items, kept, empty = _noting_gaps(file.path, opened), _kept(asked, file, opened), True
        notes += [opened.notes, kept.notes] if kept else [opened.notes]
        for item, cells in kept.beside(items) if kept else ((item, Cells()) for item in items):
            empty = False
            yield _Row(item, file.name, cells)
        if empty:
            opened.notes.others.append(f"{file.path} has no rows.")


def _kept(
    asked: PredictSettings, file: InputFile, opened: OpenFile, quickly: bool = False
) -> KeptColumns | None:
    if not asked.keep and not asked.keep_all:
        return None
    # A table has each row's text already, but a tagger's has only its entities' texts.
    with_texts = output_format(asked) in DELIMITERS and read_model_info(asked.model).kind.head == "text"
    shown = ("id", "text", "text_pair") if with_texts else ("id",)
    return KeptColumns(file.path, opened, None if asked.keep_all else asked.keep, shown, quickly)


def _noting_gaps(file: Path, opened: OpenFile) -> Iterator[Item]:
    """Lines of plain text have no ids, so their answers are matched to them by position."""
    if opened.notes.detected.get("format") != "text":
        yield from opened.items()
        return
    line = opened.reading.skip_lines + bool(opened.reading.header)
    for item in opened.items():
        for empty in range(line + 1, item.line):
            opened.notes.warn(
                file, "an empty line gets no answer, so later answers move up.", f"line {empty}"
            )
        line = item.line
        yield item


def _batches(rows: Iterable[T], item_of: Callable[[T], Item]) -> Iterator[Sequence[T]]:
    return constrained_batches(
        rows, _CHARACTERS, _ROWS, lambda row: sum(map(len, item_of(row).texts)), strict=False
    )
