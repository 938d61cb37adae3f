"""The tables of a run as a whole: its best models, its sweeps, what it used and what it was made with."""

from collections import defaultdict
from typing import Any

from sarto.configs.values import format_duration
from sarto.launcher.report.table import NOTHING, Cell, Table, between, count, number, percent, setting, spread
from sarto.launcher.report.task_tables import METRIC_NAMES, scored_splits

Results = dict[str, Any]


def summary_table(results: Results) -> Table:
    """The model is the best on dev, also in a row for test: picking by test would spoil that score."""
    rows, notes = [], ["The model is the one with the best mean on dev, of those that have all their seeds."]
    for name, task in results["tasks"].items():
        splits = scored_splits(name, task)
        if not splits or not (model := splits[0].best):
            continue
        metric = task["metric"]
        floor = next((m for m in task["models"] if m["model"] == "linear" and m["complete"]), None)
        for split in splits:
            score = split.of(model)[metric]
            names = [Cell(name), Cell(split.split), split.name_cell(model), Cell(METRIC_NAMES[metric])]
            linear = percent(split.of(floor)[metric]["mean"] if floor else None)
            rows.append(
                [*names, spread(score["mean"], score["sd"], strong=True), between(score["interval"]), linear]
            )
            notes += [note for note in split.notes([model]) if note not in notes]
    header = ["Task", "Split", "Model", "Metric", "Score", "95% CI", "Linear model"]
    return Table("summary", "The best model of each task", header, rows, notes, text_columns=4, printed=False)


def winners_table(results: Results) -> Table:
    rows = []
    for name, sweep in results["sweeps"].items():
        winner = next(trial for trial in sweep["trials"] if trial["number"] == sweep["winner"])
        drawn = ({"encoder": winner["encoder"]} if winner["encoder"] else {}) | winner["settings"]
        text = ", ".join(f"{key}: {setting(value)}" for key, value in drawn.items())
        rows.append([Cell(name), Cell(text), count(len(sweep["trials"])), percent(winner["score"])])
    return Table("sweeps", "Sweeps", ["Group", "Winner", "Trials", "Dev score"], rows, text_columns=2)


def sweep_table(name: str, sweep: dict[str, Any]) -> Table:
    trials = sorted(sweep["trials"], key=lambda t: (t["number"] != sweep["winner"], -(t["score"] or 0)))
    keys = list(trials[0]["settings"])
    rows = [
        [
            Cell(str(t["number"]), strong=t["number"] == sweep["winner"]),
            Cell(
                "winner" if t["number"] == sweep["winner"] else t["state"],
                strong=t["number"] == sweep["winner"],
            ),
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
        time = Cell(format_duration(seconds), {"in seconds": seconds})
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
