"""Scripts in the report."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import TypedDict

from sarto.configs.records import find_record, read_content
from sarto.configs.schema.script import Value
from sarto.jobs.reporting.chapter import Block, Chapter, Chart, Code, Fold, LiveChart, Paragraph, Part
from sarto.jobs.reporting.table import Cell, Table, count, number, setting
from sarto.jobs.runtime.curves import CURVES, read_curves
from sarto.jobs.runtime.final_metrics import FINAL, headline_metrics, spread_over_seeds
from sarto.jobs.stages.script.record import FAILURE, PACKAGES, ScriptResult
from sarto.jobs.stages.script.settings import ScriptSettings
from sarto.jobs.stages.search.report import LedgerRecord
from sarto.jobs.store.run import Run, ledger_file
from sarto.jobs.store.stage import Stage
from sarto.jobs.sweep.ledger import find_ledger

_MOST_PANELS = 6


class ScriptSweep(LedgerRecord):
    metric: str
    mode: str


class SeedRecord(TypedDict):
    seed: int
    metrics: dict[str, float | None]


class ScriptRecord(TypedDict):
    params: dict[str, Value]
    metrics: dict[str, float | None]
    """The mean over seeds of each metric's last value."""
    sd: dict[str, float | None]
    runs: list[SeedRecord]
    sweep: ScriptSweep | None
    warnings: list[str]
    git_commit: str | None
    git_dirty: bool | None
    packages: dict[str, str]


class Scripts(Chapter[ScriptRecord]):
    key = "scripts"

    def gather(self, run: Run) -> dict[str, ScriptRecord]:
        finished = {name: [s for s in stages if run.output(s)] for name, stages in _scripts(run).items()}
        return {name: _record(run, stages) for name, stages in finished.items() if stages}

    def brief(self, records: Mapping[str, ScriptRecord]) -> Iterator[Table | Paragraph]:
        for name, record in records.items():
            yield metrics_table(name, record)
            yield from (Paragraph(f"{name}: {warning}", warning=True) for warning in record["warnings"])

    def summary(self, records: Mapping[str, ScriptRecord]) -> Iterator[Block]:
        if any(record["metrics"] for record in records.values()):
            yield Paragraph("Scripts' metrics are shown as reported. They are not converted to percent.")

    def parts(self, run: Run, records: Mapping[str, ScriptRecord]) -> Iterator[Part]:
        for name, stages in _scripts(run).items():
            blocks: list[Block] = []
            if record := records.get(name):
                blocks += [*self.brief({name: record}), seeds_table(name, record)]
            blocks += _curves(run, name, stages)
            if sweep := _sweep(run, stages[0]):
                blocks += [trials_table(name, sweep), *_sweep_chart(name, sweep)]
            for stage in stages:
                if (failure := run.record(stage) / FAILURE).exists():
                    blocks += [Paragraph(f"{stage.name} failed.", warning=True), Code(failure.read_text())]
            yield Part(f"Script {name}", [*blocks, *([_software(record)] if record else [])])

    def live_charts(self, run: Run) -> Iterator[LiveChart]:
        for name, stages in _scripts(run).items():
            if (sweep := _sweep(run, stages[0])) and any(trial["curve"] for trial in sweep["trials"]):
                [search] = (s for s in run.stages if s.name == stages[0].inputs["search"])
                yield LiveChart(search.name, (ledger_file(run, search),), partial(_trials_chart, name, sweep))
            files = tuple(run.record(stage) / CURVES for stage in stages)
            yield LiveChart(stages[0].name, files, partial(_curves_chart, run, name, stages))


def _scripts(run: Run) -> dict[str, list[Stage]]:
    """Each script's stages, one for a seed."""
    scripts: dict[str, list[Stage]] = {}
    for stage in run.of_kind("script"):
        scripts.setdefault(stage.labels["script"], []).append(stage)
    return scripts


def _record(run: Run, stages: Sequence[Stage]) -> ScriptRecord:
    results: list[ScriptResult] = [read_content(run.record(stage) / FINAL) for stage in stages]
    first, spreads = results[0], spread_over_seeds([result["metrics"] for result in results])
    warnings = [warning for result in results for warning in result["warnings"]]
    sweep = _sweep(run, stages[0])
    if sweep and (errors := [trial["error"] for trial in sweep["trials"] if trial["error"]]):
        warnings.append(f"{len(errors)} of {len(sweep['trials'])} trials failed. The first: {errors[0]}")
    return ScriptRecord(
        params=first["params"],
        metrics={name: spread["mean"] for name, spread in spreads.items()},
        sd={name: spread["sd"] for name, spread in spreads.items()},
        runs=[SeedRecord(seed=result["seed"], metrics=result["metrics"]) for result in results],
        sweep=sweep,
        warnings=list(dict.fromkeys(warnings)),
        git_commit=first["git_commit"],
        git_dirty=first["git_dirty"],
        packages=(find_record(run.record(stages[0]) / PACKAGES) or {}).get("packages", {}),
    )


def _sweep(run: Run, stage: Stage) -> ScriptSweep | None:
    """The sweep that picks a stage's parameters, as far as it has got."""
    searches = (other for other in run.stages if other.name == stage.inputs.get("search"))
    if not (ledger := next((find_ledger(ledger_file(run, search)) for search in searches), None)):
        return None
    search = ScriptSettings.model_validate(stage.settings).script.search
    assert search
    return {
        "metric": search.metric,
        "mode": search.direction,
        "winner": ledger["winner"],
        "trials": ledger["trials"],
    }


def _file(name: str) -> str:
    """The script of one variant has a slash in its name."""
    return f"script.{name}".replace("/", ".")


def _figure(value: float | None) -> Cell:
    return number(value, ".5g")


def metrics_table(name: str, record: ScriptRecord) -> Table:
    several = len(record["runs"]) > 1
    rows = [
        [Cell(metric), _figure(record["metrics"][metric]), *[_figure(record["sd"][metric])] * several]
        for metric in headline_metrics(record["metrics"])
    ]
    params = ", ".join(f"{key}: {setting(value)}" for key, value in record["params"].items())
    chosen = f", chosen among {len(sweep['trials'])} trials" if (sweep := record["sweep"]) else ""
    title = f"{name}: its last metrics" + f", over {len(record['runs'])} seeds" * several
    header = ["Metric", *(["Mean", "SD"] if several else ["Value"])]
    return Table(_file(name), title, header, rows, [f"With {params}{chosen}."] if params else [])


def seeds_table(name: str, record: ScriptRecord) -> Table:
    metrics = headline_metrics(record["metrics"])
    runs = record["runs"] if metrics and len(record["runs"]) > 1 else []
    rows = [[Cell(str(run["seed"])), *(_figure(run["metrics"].get(m)) for m in metrics)] for run in runs]
    return Table(f"{_file(name)}.seeds", f"{name}: each seed", ["Seed", *metrics], rows, printed=False)


def trials_table(name: str, sweep: ScriptSweep) -> Table:
    sign, winner = -1 if sweep["mode"] == "max" else 1, sweep["winner"]
    trials = sorted(
        sweep["trials"], key=lambda t: (t["number"] != winner, not t["curve"], sign * (t["score"] or 0))
    )
    keys = list(trials[0]["settings"]) if trials else []
    rows = [
        [
            Cell(str(trial["number"])),
            Cell("winner", strong=True) if trial["number"] == winner else Cell(_state(trial["state"])),
            *(Cell(setting(value := trial["settings"][key]), {"": value}) for key in keys),
            count(len(trial["curve"])),
            _figure(trial["score"]),
        ]
        for trial in trials
    ]
    header = ["Trial", "State", *keys, "Reports", sweep["metric"]]
    notes = [f"Trial {trial['number']} failed: {trial['error']}" for trial in trials if trial["error"]]
    title = f"{name}: every trial's best {sweep['metric']}"
    return Table(f"{_file(name)}.trials", title, header, rows, notes, text_columns=2, printed=False)


def _state(stored: str) -> str:
    """A report outlives the job that was running a trial."""
    return "unfinished" if stored == "running" else stored


def _software(record: ScriptRecord) -> Fold:
    commit = f"Git commit {record['git_commit']}" if record["git_commit"] else "Its folder had no git commit"
    packages = "\n".join(f"{name}=={version}" for name, version in record["packages"].items())
    edits = ", with uncommitted changes" if record["git_dirty"] else ""
    return Fold("Its code and packages", [Paragraph(f"{commit}{edits}."), Code(packages)])


def _curves(run: Run, name: str, stages: Sequence[Stage]) -> list[Chart]:
    has_curves = any(len(read_curves(run.record(stage))) > 1 for stage in stages)
    return [_curves_chart(run, name, stages)] if has_curves else []


def _curves_chart(run: Run, name: str, stages: Sequence[Stage]) -> Chart:
    from sarto.jobs.reporting.charts import metrics_chart

    seeds = [read_curves(run.record(stage)) for stage in stages]
    names = dict.fromkeys(metric for points in seeds for point in points for metric in point)
    shown = headline_metrics(names)[:_MOST_PANELS]
    return metrics_chart(f"{name}: its metrics{', one line a seed' * (len(seeds) > 1)}.", shown, seeds)


def _sweep_chart(name: str, sweep: ScriptSweep) -> list[Chart]:
    return [_trials_chart(name, sweep)] if any(len(trial["curve"]) > 1 for trial in sweep["trials"]) else []


def _trials_chart(name: str, sweep: ScriptSweep) -> Chart:
    from sarto.jobs.reporting.charts import trials_chart

    return trials_chart(name, sweep, 1, "Report", sweep["metric"])
