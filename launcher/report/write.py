"""A run's `results.json`, `report.html` and `tables/`."""

import json
from pathlib import Path

from sarto.configs.atomic import write_atomically
from sarto.jobs.stages.kinds import CHAPTERS
from sarto.jobs.store.run import RESULTS, Run
from sarto.jobs.store.store import Store
from sarto.launcher.report.formats import to_csv, to_latex, to_markdown
from sarto.launcher.report.gather import Results, gather
from sarto.launcher.workspace.runs import Workspace

PAGE = "report.html"
TABLES = "tables"

_FORMATS = {".md": to_markdown, ".csv": to_csv, ".tex": to_latex}


def write_reports(store: Store, key: str) -> None:
    """The `report` stage. Its run may have been given another recipe since, and moved into its history."""
    for version in Workspace(store.path.parent).runs_and_history():
        if version.stages[-1].key == key:
            report_finished_variants(version)
            write_report(version, gather(version), version.folder)


def report_finished_variants(run: Run) -> None:
    """A variant's `report` stage does not run again where the store has it from an earlier recipe."""
    for variant in run.variants():
        if not (variant.folder / RESULTS).exists() and variant.stages[-1].entry in run.store.finished(
            variant.stages
        ):
            write_report(variant, gather(variant), variant.folder)


def write_report(run: Run, results: Results, folder: Path) -> None:
    """`results.json` comes last, so whoever finds it also finds the rest."""
    from sarto.launcher.report.page import render, sections_of, tables_in  # Submitting needs no Jinja.

    sections = sections_of(run, results)
    files: dict[str, str | bytes] = {
        table.name + suffix: convert(table)
        for table in tables_in(sections)
        for suffix, convert in _FORMATS.items()
    }
    for chapter in () if run.vary else CHAPTERS:
        files |= {name: file.read_bytes() for name, file in chapter.attachments(run).items()}
    (folder / TABLES).mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        write_atomically(folder / TABLES / name, content)
    write_atomically(folder / PAGE, render(run.name, sections))
    write_atomically(folder / RESULTS, json.dumps(results, indent=1, allow_nan=False) + "\n")
