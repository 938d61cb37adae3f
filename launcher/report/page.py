"""`report.html`: one file that loads nothing and runs no script."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2
import markupsafe

from sarto.configs.loading.load import dump_recipe
from sarto.jobs.reporting import charts
from sarto.jobs.reporting.table import Table
from sarto.jobs.runtime.curves import read_curves
from sarto.jobs.stages.task.tables import (
    MOST_CLASSES_IN_A_MATRIX,
    full_name,
    models_table,
    scored_splits,
)
from sarto.launcher.report import run_tables, text_tables
from sarto.launcher.terminal import one_line
from sarto.launcher.workspace.runs import Run

Results = dict[str, Any]


@dataclass(frozen=True)
class Paragraph:
    text: str
    warning: bool = False


@dataclass(frozen=True)
class Code:
    text: str


@dataclass(frozen=True)
class Fold:
    summary: str
    blocks: Sequence["Block"]
    open: bool = False


Block = Table | charts.Chart | Paragraph | Code | Fold


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]


def sections_of(run: Run, results: Results) -> list[Section]:
    """In the order of the work, less those that have nothing to show."""
    contents: list[tuple[str, Iterable[Block]]] = [
        ("Summary", _summary(results)),
        ("Corpus", text_tables.corpus_tables(results)),
        ("New terms", _terms(results)),
        ("Pretraining", _pretraining(run, results)),
        ("Fill-mask", _fill_mask(results)),
        *((f"Task {name}", _task(run, name, task)) for name, task in results["tasks"].items()),
        ("Sweeps", _sweeps(results)),
        ("Compute", [run_tables.compute_table(results)]),
        ("To repeat it", _repeat(run, results)),
    ]
    sections = [
        Section(title, [b for b in blocks if not isinstance(b, Table) or b.rows])
        for title, blocks in contents
    ]
    return [section for section in sections if section.blocks]


def tables_in(blocks: Iterable[Block | Section]) -> Iterator[Table]:
    for block in blocks:
        if isinstance(block, Table):
            yield block
        elif isinstance(block, Fold | Section):
            yield from tables_in(block.blocks)


def render(name: str, sections: Sequence[Section]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        # A browser would hide control codes and obey direction overrides.
        finalize=lambda value: value if isinstance(value, markupsafe.Markup) else one_line(value),
    )
    return environment.get_template("report.html").render(name=name, sections=sections)


def _summary(results: Results) -> Iterator[Block]:
    done, missing = len(results["stages"]), results["missing"]
    if missing:
        text = f"This run is unfinished: {done} of its {done + len(missing)} stages are done."
        yield Paragraph(f"{text} Missing: {', '.join(missing)}.", warning=True)
    else:
        yield Paragraph(f"All {done} stages are done. Scores are in percent.")
    yield run_tables.summary_table(results)


def _terms(results: Results) -> Iterator[Block]:
    yield text_tables.vocabulary_table(results)
    for name, vocabulary in results["vocabularies"].items():
        yield text_tables.overlap_table(name, vocabulary)
        if words := [term["word"] for term in vocabulary["first_terms"][:40]]:
            yield Paragraph(f"The first terms: {', '.join(words)}.")
            yield Fold(
                f"More of {name}'s terms, with their scores", [text_tables.terms_table(name, vocabulary)]
            )


def _pretraining(run: Run, results: Results) -> Iterator[Block]:
    yield text_tables.pretraining_table(results)
    for stage in run.stages:
        if stage.kind == "pretrain" and (points := read_curves(run.record(stage))):
            unfinished = "" if run.output(stage) else " [unfinished]"
            yield charts.pretraining_chart(stage.labels["encoder"] + unfinished, points)


def _fill_mask(results: Results) -> Iterator[Block]:
    for name, test in results["fill_mask"].items():
        accuracy, intervals, *examples = text_tables.fill_mask_tables(name, test)
        yield accuracy
        yield Fold("Intervals", [intervals])
        yield Fold("The first candidates for one sentence of each domain", examples)


def _task(run: Run, name: str, task: dict[str, Any]) -> Iterator[Block]:
    what = "entity types" if task["kind"] == "ner" else "classes"
    sizes = ", ".join(
        f"{split} {counts['rows']:,}" + ("" if counts["labelled"] else " (no labels)")
        for split, counts in task["splits"].items()
    )
    yield Paragraph(
        f"{len(task['labels']):,} {what}. {'Sentences' if task['kind'] == 'ner' else 'Rows'}: {sizes}."
    )
    yield from (Paragraph(warning, warning=True) for warning in task["warnings"])
    for split in scored_splits(name, task):
        scores, *others = split.overview()
        yield scores
        if split.scored:
            yield charts.score_chart(split)
        yield from others
        for model in split.scored:
            if tables := split.details(model):
                yield Fold(
                    f"{full_name(model)} on {split.split}: classes and confusion", tables, model is split.best
                )
    if task["kind"] != "ner" and len(task["labels"]) > MOST_CLASSES_IN_A_MATRIX:
        yield Paragraph("The confusion matrices are too large to show. They are in results.json.")
    stages = {stage.name: stage for stage in run.stages}
    curves = {
        full_name(model): [read_curves(run.record(stages[one["stage"]])) for one in model["runs"]]
        for model in task["models"]
    }
    if drawn := {model: seeds for model, seeds in curves.items() if any(seeds)}:
        yield charts.finetuning_chart(name, drawn)
    yield models_table(name, task)


def _sweeps(results: Results) -> Iterator[Block]:
    yield run_tables.winners_table(results)
    for name, sweep in results["sweeps"].items():
        yield run_tables.sweep_table(name, sweep)
        if any(len(trial["curve"]) > 1 for trial in sweep["trials"]):
            yield charts.sweep_chart(name, sweep)


def _repeat(run: Run, results: Results) -> Iterator[Block]:
    yield run_tables.origins_table(results)
    yield run_tables.versions_table(results)
    yield Fold("The recipe, with every setting", [Code(dump_recipe(run.recipe()))])
