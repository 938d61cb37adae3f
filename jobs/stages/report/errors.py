"""What a task's best model gets wrong, and which training labels may be wrong themselves."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from more_itertools import map_reduce

from sarto.configs.task_kinds import METRICS
from sarto.corpus.labelled.folder import TaskData, open_task
from sarto.jobs.models.folder import read_model_info
from sarto.jobs.reporting.chapter import Block, Fold, Paragraph
from sarto.jobs.reporting.table import NOTHING, Cell, Table, count, number, percent
from sarto.jobs.stages.fold.splits import OUT_OF_FOLD, as_predicted_by
from sarto.jobs.store.run import Run
from sarto.jobs.tasks.judgement import Judgement
from sarto.jobs.tasks.kinds import TASK_KINDS
from sarto.jobs.tasks.predictions import gold_of, inputs_of, read_probabilities
from sarto.jobs.tasks.records import TaskResult

_ON_THE_PAGE = 15
_IN_THE_FILE = 1000
_LONGEST_TEXT = 240
_THRESHOLDS = (0, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
_OUTLIER = 3


@dataclass(frozen=True)
class _Judged:
    """One model's answers on one split."""

    name: str
    task: TaskData
    split: str
    stage: str
    file: str
    answers: list[Judgement]
    usual_absence: dict[str, float]

    @property
    def mistakes(self) -> list[Judgement]:
        return sorted((one for one in self.answers if not one.right), key=lambda one: -one.confidence)

    @property
    def has_probabilities(self) -> bool:
        return TASK_KINDS[self.task.kind].link != "identity"


def error_blocks(run: Run, name: str, result: TaskResult) -> Iterator[Block]:
    """Test rows are never shown: whoever studies those can no longer trust their score."""
    stages, metric = {stage.name: stage for stage in run.stages}, result["metric"]
    ranked = sorted(
        (model for model in result["models"] if model["complete"]),
        key=lambda model: -METRICS[metric].gain(model["scores"]["dev"][metric]["mean"]),
    )
    if not ranked:
        return
    folders = {(stage := m["runs"][0]["stage"]): run.store.folder(stages[stage]) for m in ranked}
    source = next(stage for stage in run.of_kind("task") if stage.labels["task"] == name)
    task = open_task(run.store.folder(source))

    def judged(data: TaskData, split: str, stage: str) -> _Judged:
        file = Path(source.settings.get(split) or source.settings["train"]).name
        kind, probabilities = read_model_info(folders[stage]).kind, read_probabilities(folders[stage], split)
        inputs, texts, gold = inputs_of(data, split), data.column(split, "text"), gold_of(data, split)
        answers = list(kind.judge(data.labels, probabilities, inputs, texts, gold))
        absence = kind.usual_absence(data.labels, probabilities, gold)
        return _Judged(name, data, split, stage.removeprefix("decision/"), file, answers, absence)

    dev = judged(task, "dev", next(iter(folders)))
    note = "Most confident first." if dev.has_probabilities else "Largest first."
    tables = [_rows(dev, "mistakes", "mistakes on dev", dev.mistakes, note), _confused(dev), _coverage(dev)]
    blocks: list[Block] = [table for table in tables if table.rows]
    crossed = ((stage, as_predicted_by(task, [folder])) for stage, folder in folders.items())
    if found := next(((stage, data) for stage, data in crossed if OUT_OF_FOLD in data.splits), None):
        train = judged(found[1], OUT_OF_FOLD, found[0])
        note = "Models that never saw these rows disagree with their labels. Many may only be hard."
        suspects = _rows(
            train, "mislabelled", "training rows that may be mislabelled", _suspects(train), note
        )
        blocks.append(suspects if suspects.rows else Paragraph("No training row looks mislabelled."))
    else:
        blocks.append(Paragraph("To list training rows that may be mislabelled, set `folds` in a group."))
    yield Fold(f"{name}: errors to look at", blocks)


def _suspects(train: _Judged) -> list[Judgement]:
    """As in confident learning: mistakes that are as sure as the model's right answers of that class."""
    if not train.has_probabilities:
        typical = fmean(one.confidence**2 for one in train.answers) ** 0.5
        return [one for one in train.mistakes if one.confidence > _OUTLIER * typical]
    right = [one for one in train.answers if one.right]
    usual = map_reduce(right, lambda one: one.answer, lambda one: one.confidence, fmean)
    overall = fmean(one.confidence for one in right) if right else 1

    def bar(one: Judgement) -> float:
        return usual.get(one.answer, overall) if one.answer else train.usual_absence.get(str(one.gold), 1)

    return [one for one in train.mistakes if one.confidence >= bar(one)]


def _rows(judged: _Judged, name: str, title: str, found: Sequence[Judgement], note: str) -> Table:
    task, split = judged.task, judged.split
    lines, ids, texts = task.column(split, "line"), task.column(split, "id"), task.texts(split)
    extra = {"Id": any(ids), "Entity": any(one.part for one in found)}
    rows = []
    for one in found[:_IN_THE_FILE]:
        text = " ‖ ".join(texts[one.row])
        short = text if len(text) <= _LONGEST_TEXT else text[: _LONGEST_TEXT - 1] + "…"
        known = [
            value for value, wanted in zip((ids[one.row], one.part), extra.values(), strict=True) if wanted
        ]
        words = [Cell(value or NOTHING, {"": value}) for value in (*known, one.gold, one.answer)]
        figure = percent(one.confidence) if judged.has_probabilities else number(one.confidence, ".4g")
        rows.append([number(lines[one.row], "d"), Cell(short, {"": text}), *words, figure])
    header = ["Line", "Text", *filter(extra.get, extra), "Label", "Predicted"]
    notes = [f"{len(found):,} in all, by {judged.stage}. {note} Lines are those of {judged.file}."]
    if any(one.gold is None or one.answer is None for one in found):
        notes.append(f"{NOTHING} marks the side that lacks it: the model missed it, or gave one too many.")
    return Table(
        f"{name}.{judged.name}",
        f"{judged.name}: {title}",
        [*header, "Confidence" if judged.has_probabilities else "Error"],
        rows,
        notes,
        text_columns=len(header),
        printed=False,
        preview=_ON_THE_PAGE,
    )


def _confused(judged: _Judged) -> Table:
    """A label that was missed, with each that was given in its place."""
    places: dict[tuple[int, int], list[Judgement]] = defaultdict(list)
    for one in judged.mistakes if judged.has_probabilities else ():
        places[one.row, one.start].append(one)
    pairs = Counter(
        (missed.gold, given.answer)
        for wrong in places.values()
        for missed in wrong
        for given in wrong
        if missed.gold and given.answer and missed.gold != given.answer
    )
    support = Counter(one.gold for one in judged.answers)
    rows = [
        [Cell(gold), Cell(answer), count(times), percent(times / support[gold])]
        for (gold, answer), times in sorted(pairs.items(), key=lambda pair: (-pair[1], pair[0]))
    ]
    header, title = ["Label", "Predicted", "Times", "Share of the label"], "the most confused pairs on dev"
    name, notes = f"confused.{judged.name}", [f"By {judged.stage}."]
    return Table(name, f"{judged.name}: {title}", header, rows[:_IN_THE_FILE], notes, 2, False, _ON_THE_PAGE)


def _coverage(judged: _Judged) -> Table:
    given = [one for one in judged.answers if one.answer is not None and judged.has_probabilities]
    rows = []
    for threshold in _THRESHOLDS:
        if kept := [one.right for one in given if one.confidence >= threshold]:
            rows.append(
                [number(threshold), count(len(kept)), percent(len(kept) / len(given)), percent(fmean(kept))]
            )
    notes = [
        f"By {judged.stage}. Coverage is the share of its answers whose probability reaches the threshold. "
        "Accuracy is the share of those that are right."
    ]
    header, title = ["Threshold", "Answers", "Coverage", "Accuracy"], "accuracy against coverage on dev"
    return Table(f"coverage.{judged.name}", f"{judged.name}: {title}", header, rows, notes, 0, False)
