"""`report.html`: one file that loads nothing and runs no script."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import jinja2
import markupsafe

from sarto.configs.loading.load import dump_recipe
from sarto.jobs.reporting.chapter import Block, Code, Fold, Paragraph, Part
from sarto.jobs.reporting.table import Table
from sarto.jobs.store.run import Run
from sarto.launcher.report import run_tables
from sarto.launcher.report.gather import Results, chapters_of
from sarto.launcher.terminal import one_line


def sections_of(run: Run, results: Results) -> list[Part]:
    """In the order of the work, less those that have nothing to show."""
    parts = [
        Part("Summary", list(_summary(results))),
        *(part for chapter, records in chapters_of(results) for part in chapter.parts(run, records)),
        Part("Compute", [run_tables.compute_table(results)]),
        Part("To repeat it", list(_repeat(run, results))),
    ]
    shown = (
        Part(part.title, [b for b in part.blocks if not isinstance(b, Table) or b.rows]) for part in parts
    )
    return [part for part in shown if part.blocks]


def tables_in(blocks: Iterable[Block | Part]) -> Iterator[Table]:
    for block in blocks:
        if isinstance(block, Table):
            yield block
        elif isinstance(block, Fold | Part):
            yield from tables_in(block.blocks)


def render(name: str, sections: Sequence[Part]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        finalize=visible,
    )
    return environment.get_template("report.html").render(name=name, sections=sections)


def visible(value: object) -> object:
    """A browser would hide control codes and obey direction overrides."""
    return value if isinstance(value, markupsafe.Markup) else one_line(value)


def _summary(results: Results) -> Iterator[Block]:
    done, missing = len(results["stages"]), results["missing"]
    if missing:
        text = f"This run is unfinished: {done} of its {done + len(missing)} stages are done."
        yield Paragraph(f"{text} Missing: {', '.join(missing)}.", warning=True)
    else:
        yield Paragraph(f"All {done} stages are done. Scores are in percent.")
    for chapter, records in chapters_of(results):
        yield from chapter.summary(records)


def _repeat(run: Run, results: Results) -> Iterator[Block]:
    yield run_tables.origins_table(results)
    yield run_tables.versions_table(results)
    yield Fold("The recipe, with every setting", [Code(dump_recipe(run.recipe()))])
