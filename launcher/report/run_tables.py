"""The tables of a run as a whole: its best models, its sweeps, what it used and what it was made with."""

from collections import defaultdict
from datetime import timedelta
from typing import Any

from sarto.jobs.reporting.table import NOTHING, Cell, Table, between, count, number, percent, setting, spread
from sarto.jobs.stages.task.tables import METRIC_NAMES, dev_notes, scored_splits

Results = dict[str, Any]


def summary_table(results: Results) -> Table:
    """The model is the best on dev, also in a row for test: picking by test would spoil that score."""
    rows, shown = [], []
    for name, task in results["tasks"].items():
        splits, metric = scored_splits(name, task), task["metric"]
        if not splits or not (model := splits[0].best):
            continue
        shown.append(model)
        floor = next((m for m in task["models"] if m["model"] == "linear" and m["complete"]), None)
        for split in splits:
            score, unseen = split.of(model)[metric], split.of(model)["unseen"]
            rows.append(
                [
                    *(Cell(name), Cell(split.split), split.name_cell(model), Cell(METRIC_NAMES[metric])),
                    spread(score["mean"], score["sd"]),
                    between(score["interval"]),
                    percent(unseen[metric]["mean"] if unseen else None),
                    percent(split.of(floor)[metric]["mean"] if floor else None),
                ]
            )
    header = ["Task", "Split", "Model", "Metric", "Score", "95% CI", "Unseen", "Linear"]
    notes = [
        "Unseen is the score on the rows whose text is not in train, where some are.",
        "Linear is the linear model's score on all rows.",
        *dev_notes(shown),
    ]
    return Table(
        "summary", "Each task's best model on dev", header, rows, notes, text_columns=4, printed=False
    )


def winners_table(results: Results) -> Table:
    rows = []
    for name, sweep in results["sweeps"].items():
        winner = next(trial for trial in sweep["trials"] if trial["number"] == sweep["winner"])
        drawn = ({"encoder": winner["encoder"]} if winner["encoder"] else {}) | winner["settings"]
        text = ", ".join(f"{key}: {setting(value)}" for key, value in drawn.items())
        rows.append([Cell(name), Cell(text), count(len(sweep["trials"])), percent(winner["score"])])
    return Table(
        "sweeps", "Sweeps and their winners", ["Group", "Winner", "Trials", "Dev score"], rows, text_columns=2
    )


def sweep_table(name: str, sweep: dict[str, Any]) -> Table:
    trials = sorted(sweep["trials"], key=lambda t: (t["number"] != sweep["winner"], -(t["score"] or 0)))
    keys = list(trials[0]["settings"])
    rows = [
        [
            Cell(str(t["number"])),
            Cell("winner", strong=True) if t["number"] == sweep["winner"] else Cell(t["state"]),
            Cell(t["encoder"] or NOTHING),
            *(Cell(setting(value := t["settings"].get(key)), {"": value}) for key in keys),
            count(len(t["curve"])),
            percent(t["score"]),
        ]
        for t in trials
    ]
    header = ["Trial", "State", "Encoder", *keys, "Epochs", METRIC_NAMES[sweep["metric"]]]
    notes = [f"Trial {trial['number']} failed: {trial['error']}" for trial in trials if trial["error"]]
    title = f"{name}: every trial's best epoch on {sweep['task']}, dev"
    return Table(f"sweep.{name}", title, header, rows, notes, text_columns=3, printed=False)


def compute_table(results: Results) -> Table:
    by_kind: dict[str, dict[str, Any]] = defaultdict(dict)
    for stage in results["stages"]:
        if stage["seconds"] is not None:
            by_kind[stage["kind"]][stage["key"]] = stage  # Two names for one result count once.

    def row(first: Cell, stages: list[dict[str, Any]]) -> list[Cell]:
        seconds = sum(stage["seconds"] for stage in stages)
        hours = (
            sum(stage["seconds"] * (stage[unit] or 0) for stage in stages) / 3600 for unit in ("cpus", "gpus")
        )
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
