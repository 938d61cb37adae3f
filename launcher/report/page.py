"""`report.html`: one file that loads nothing and runs no script."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Literal

import jinja2
import markupsafe

from sarto.configs.loading.load import dump_recipe
from sarto.jobs.reporting.chapter import Block, Code, Fold, Paragraph, Part
from sarto.jobs.reporting.table import NOTHING, Cell, Table, count, number
from sarto.jobs.store.run import Run
from sarto.launcher.compare.tables import comparison_parts
from sarto.launcher.report.gather import Results, StageResult, answers_in, chapters_of
from sarto.launcher.terminal import one_line

TEMPLATES = Path(__file__).parent / "templates"


def sections_of(run: Run, results: Results) -> list[Part]:
    """The answers and their chapter first, then the rest in the order of the work."""
    recipe = Fold("The recipe, with every setting", [Code(dump_recipe(run.recipe()))])
    if "comparison" in results:
        summary, *own = comparison_parts(results["comparison"])
    else:
        leading, answers = answers_in(results)
        chapters = sorted(chapters_of(results), key=lambda pair: pair[0].key != leading)
        summary = Part("Summary", answers)
        own = [part for chapter, records in chapters for part in chapter.parts(run, records)]
    parts = [
        Part(summary.title, list(_summary(results, summary.blocks))),
        *own,
        Part("Compute", [compute_table(results)]),
        Part("To repeat it", [origins_table(results), versions_table(results), recipe]),
    ]
    return [
        Part(part.title, [b for b in part.blocks if not isinstance(b, Table) or b.rows]) for part in parts
    ]


def tables_in(blocks: Iterable[Block | Part]) -> Iterator[Table]:
    for block in blocks:
        if isinstance(block, Table):
            yield block
        elif isinstance(block, Fold | Part):
            yield from tables_in(block.blocks)


def render(name: str, sections: Sequence[Part]) -> str:
    """Empty sections are left out."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        finalize=visible,
    )
    return environment.get_template("report.html").render(
        name=name, sections=[s for s in sections if s.blocks]
    )


def visible(value: object) -> object:
    """A browser would hide control codes and obey direction overrides."""
    return value if isinstance(value, markupsafe.Markup) else one_line(value)


def _summary(results: Results, answers: Sequence[Block]) -> Iterator[Block]:
    done, missing = len(results["stages"]), results["missing"]
    if missing:
        text = f"This run is unfinished: {done} of its {done + len(missing)} stages are done."
        yield Paragraph(f"{text} Missing: {', '.join(missing)}.", warning=True)
    yield from answers
    if not missing:
        yield Paragraph(f"All {done} stages are done. F1 and accuracy are in percent.")
    if "comparison" in results:
        yield Paragraph("Each variant has a full report of its own, in variants/N/report.html.")
    for chapter, records in chapters_of(results):
        yield from chapter.summary(records)


def compute_table(results: Results) -> Table:
    by_kind: dict[str, dict[str, StageResult]] = defaultdict(dict)
    for stage in results["stages"]:
        if stage["seconds"] is not None:
            by_kind[stage["kind"]][stage["key"]] = stage  # Two names for one result count once.

    def row(first: Cell, stages: list[StageResult]) -> list[Cell]:
        seconds = sum(stage["seconds"] or 0 for stage in stages)
        units: tuple[Literal["cpus", "gpus"], ...] = ("cpus", "gpus")
        hours = (sum((s["seconds"] or 0) * (s[unit] or 0) for s in stages) / 3600 for unit in units)
        time = Cell(str(timedelta(seconds=round(seconds))), {"in seconds": seconds})
        return [first, count(len(stages)), time, *(number(h, ",.3f") for h in hours)]

    rows = [row(Cell(kind), list(stages.values())) for kind, stages in by_kind.items()]
    if every := [stage for stages in by_kind.values() for stage in stages.values()]:
        rows.append(row(Cell("all", strong=True), every))
    notes = ["A result that an earlier run left in the workspace counts with what it cost then."]
    header = ["Kind", "Stages", "Time", "CPU hours", "GPU hours"]
    return Table("compute", "Compute used", header, rows, notes, printed=False)


def versions_table(results: Results) -> Table:
    kinds: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
    for stage in results["stages"]:
        for software, version in (stage["versions"] or {}).items():
            kinds[software, str(version)][stage["kind"]] = None
    several = [software for software, _ in kinds]
    rows = [
        [Cell(software), Cell(version + (f" ({', '.join(used)})" if several.count(software) > 1 else ""))]
        for (software, version), used in sorted(kinds.items(), key=lambda item: item[0][0].lower())
    ]
    return Table("versions", "Versions", ["Software", "Version"], rows, text_columns=2, printed=False)


def origins_table(results: Results) -> Table:
    rows = [
        [Cell(stage["name"]), Cell(origin["model"]), Cell(origin.get("revision") or NOTHING)]
        for stage in results["stages"]
        if (origin := stage["origin"])
    ]
    return Table(
        "bases", "Base encoders", ["Stage", "Model", "Revision"], rows, text_columns=3, printed=False
    )
