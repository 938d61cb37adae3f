"""A run's `results.json`, `report.html` and `tables/`."""

import json
from pathlib import Path
from typing import Any

from sarto.configs.records import write_atomically
from sarto.launcher.report.formats import to_csv, to_latex, to_markdown
from sarto.launcher.report.gather import finished, gather
from sarto.launcher.report.page import render, sections_of, tables_in
from sarto.launcher.workspace.runs import RESULTS, Run

PAGE = "report.html"
TABLES = "tables"

_FORMATS = {".md": to_markdown, ".csv": to_csv, ".tex": to_latex}


def write_report(run: Run, folder: Path) -> dict[str, Any]:
    """Report on the stages that have finished, and return what `results.json` now holds."""
    results = gather(run)
    write_files(run, results, folder)
    return results


def write_files(run: Run, results: dict[str, Any], folder: Path) -> None:
    """`results.json` comes last, so whoever finds it also finds the rest."""
    sections = sections_of(run, results)
    files: dict[str, str | bytes] = {
        table.name + suffix: convert(table)
        for table in tables_in(sections)
        for suffix, convert in _FORMATS.items()
    }
    for stage, output in finished(run, "vocab"):
        files[f"scored-words.{stage.labels['encoder']}.csv"] = (output / "new_terms.csv").read_bytes()
    (folder / TABLES).mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        write_atomically(folder / TABLES / name, content)
    write_atomically(folder / PAGE, render(run.name, sections))
    write_atomically(folder / RESULTS, json.dumps(results, indent=1, allow_nan=False) + "\n")
