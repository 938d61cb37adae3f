"""Distillation in the report: each model's score against its speed and size."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypedDict

from sarto.configs.records import find_record
from sarto.configs.task_kinds import METRICS
from sarto.jobs.reporting.chapter import Block, Chapter, Chart, Paragraph, Part
from sarto.jobs.reporting.table import NOTHING, Cell, Table, between, count, number, score, size
from sarto.jobs.store.manifest import MANIFEST
from sarto.jobs.store.run import Run
from sarto.jobs.store.stage import Stage
from sarto.jobs.tasks.kinds import TASK_KINDS
from sarto.jobs.tasks.records import Difference, Metric

TIMING_FILE, TRANSFER_FILE = "timing.json", "transfer.json"
ROLES = {"teacher": "Teacher", "student": "Student", "no_teacher": "Student, no teacher", "linear": "Linear"}
"""The models that are compared, with their titles."""


class Timings(TypedDict):
    device: str
    rows: int
    rows_per_second: dict[str, float]


class StudentScore(TypedDict):
    score: float
    interval: list[float]
    versus_teacher: Difference | None


class ComparedModel(TypedDict):
    stage: str
    bytes: int
    rows_per_second: float | None
    scores: dict[str, StudentScore]


class DistillResult(TypedDict):
    task: str
    metric: Metric
    train_rows: int
    corpus_rows: int
    device: str | None
    models: dict[str, ComparedModel]
    """By role. Only the finished ones are here."""


Records = Mapping[str, DistillResult]


class Distillation(Chapter[DistillResult]):
    key = "distill"

    def gather(self, run: Run) -> dict[str, DistillResult]:
        found = {stage.name.partition("/")[2]: _result(run, stage) for stage in run.of_kind("timing")}
        return {name: result for name, result in found.items() if result}

    def brief(self, records: Records) -> list[Table]:
        return [_table(name, result, split) for name, result in records.items() for split in _splits(result)]

    def parts(self, run: Run, records: Records) -> list[Part]:
        return [Part(f"Distillation {name}", list(_blocks(name, one))) for name, one in records.items()]


def _result(run: Run, timing: Stage) -> DistillResult | None:
    """None until the student is trained."""
    from sarto.corpus.labelled.folder import open_task
    from sarto.jobs.stages.report.results import tallies_of
    from sarto.jobs.tasks.intervals import Bootstrap

    named = {stage.name: stage for stage in run.stages}
    folders = {role: folder for role, name in timing.inputs.items() if (folder := run.output(named[name]))}
    taught = run.output(named[timing.name.replace("timing", "teacher", 1)])
    if not taught or not folders.keys() >= {"task", "teacher", "student"}:
        return None
    task = open_task(folders["task"])
    metric = TASK_KINDS[task.kind].leading(run.recipe().report.metric)
    timings: Timings | None = find_record(run.record(timing) / TIMING_FILE) if run.output(timing) else None
    models = {
        role: ComparedModel(
            stage=timing.inputs[role],
            bytes=_bytes(folders[role]),
            rows_per_second=timings["rows_per_second"][role] if timings else None,
            scores={},
        )
        for role in ROLES
        if role in folders
    }
    for split in (split for split in task.predicted if task.splits[split]["labelled"]):
        tallies = {role: [tallies_of(task, split, folders[role])] for role in models}
        scores = {role: float(own.figures()[metric]) for role, [own] in tallies.items()}
        bootstrap = Bootstrap(tallies, [metric])
        for role, model in models.items():
            gap = bootstrap.difference(role, "teacher", metric, scores[role] - scores["teacher"])
            model["scores"][split] = StudentScore(
                score=scores[role],
                interval=bootstrap.interval(role, metric, scores[role]),
                versus_teacher=None if role == "teacher" else gap,
            )
    train_rows = task.splits["train"]["rows"]
    return DistillResult(
        task=timing.labels["task"],
        metric=metric,
        train_rows=train_rows,
        corpus_rows=find_record(taught / TRANSFER_FILE)["rows"] - train_rows,
        device=timings["device"] if timings else None,
        models=models,
    )


def _bytes(model: Path) -> int:
    """Its weights, tokenizer and settings, and those of its members."""
    from sarto.jobs.models.ensemble import member_folders

    own = sum(file.stat().st_size for file in model.iterdir() if file.is_file() and file.name != MANIFEST)
    return own + sum(_bytes(member) for member, _ in member_folders(model))


def _splits(result: DistillResult) -> list[str]:
    return list(result["models"]["student"]["scores"])


def _blocks(name: str, result: DistillResult) -> Iterator[Block]:
    corpus = f" and {result['corpus_rows']:,} from the corpus" if result["corpus_rows"] else ""
    yield Paragraph(
        f"The teacher labelled {result['train_rows']:,} training rows of {result['task']}{corpus}. "
        f"The student is the model distill/{name}."
    )
    yield from (_table(name, result, split) for split in _splits(result))
    if result["device"]:
        yield _chart(name, result, _splits(result)[-1])


def _chart(name: str, result: DistillResult, split: str) -> Chart:
    from matplotlib.ticker import LogLocator, NullFormatter

    from sarto.jobs.reporting.drawing import BLUE, GREEN, GREY, ORANGE, chart

    measure = METRICS[result["metric"]]
    styles = dict(zip(ROLES, zip((BLUE, ORANGE, GREEN, GREY), "so^D", strict=True), strict=True))

    def draw(by_speed: Any, by_size: Any) -> None:
        for role, model in result["models"].items():
            own, (colour, marker) = model["scores"][split], styles[role]
            for axes, x in ((by_speed, model["rows_per_second"]), (by_size, model["bytes"] / 1e6)):
                axes.plot([x, x], [measure.scale * end for end in own["interval"]], color=colour, alpha=0.4)
                axes.plot(
                    x, measure.scale * own["score"], marker, color=colour, markersize=7, label=ROLES[role]
                )
        for axes, title in ((by_speed, "Rows a second"), (by_size, "Size in MB")):
            axes.set(xscale="log", xlabel=title, ylabel=f"{measure.title} on {split}")
            low, high = axes.get_xlim()
            axes.set_xlim(low / 1.6, high * 1.6)
            axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 30 * low else (1,)))
            axes.xaxis.set_major_formatter("{x:,.10g}")
            axes.xaxis.set_minor_formatter(NullFormatter())

    return chart(f"{name}: score against speed and size. Lines are 95% intervals.", 2.8, draw, panels=2)


def _table(name: str, result: DistillResult, split: str) -> Table:
    metric, rows = result["metric"], []
    teachers = result["models"]["teacher"]["rows_per_second"]
    for role, model in result["models"].items():
        own, speed = model["scores"][split], model["rows_per_second"]
        gap, times = own["versus_teacher"], speed and teachers and speed / teachers
        rows.append(
            [
                Cell(ROLES[role]),
                score(metric, own["score"]),
                score(metric, gap["difference"] if gap else None, signed=True),
                between(gap["interval"] if gap else None, signed=True, metric=metric),
                count(speed) if not speed or speed >= 10 else number(speed),
                Cell(f"{times:,.1f}×" if times else NOTHING, {"": times}),
                size(model["bytes"]),
            ]
        )
    header = ["Model", METRICS[metric].title, "Vs teacher", "95% CI", "Rows/s", "Speed-up", "Size"]
    notes = [f"Speed is measured on dev texts, on {result['device']}."] if result["device"] else []
    notes += ["A dev score is optimistic where dev also picked the epoch, members or thresholds."] * (
        split == "dev"
    )
    title = f"{name}, {split}: score against speed and size"
    return Table(f"distill.{name}.{split}", title, header, rows, notes)
