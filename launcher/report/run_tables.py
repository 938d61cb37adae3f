"""The tables of a run as a whole: what it used and what it was made with."""

from collections import defaultdict
from datetime import timedelta
from typing import Literal

from sarto.jobs.reporting.table import NOTHING, Cell, Table, count, number
from sarto.launcher.report.gather import Results, StageResult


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
    if rows:
        rows.append(
            row(Cell("all", strong=True), [s for stages in by_kind.values() for s in stages.values()])
        )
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
