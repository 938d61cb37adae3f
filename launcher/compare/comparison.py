"""A comparison, from whatever its runs have finished."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, cast

from sarto.configs.records import find_record
from sarto.configs.schema.values import FOR_LOADING
from sarto.jobs.stages.script.report import ScriptRecord
from sarto.jobs.stages.script.settings import ScriptSettings
from sarto.jobs.store.run import RESULTS, Run
from sarto.launcher.compare.losses import compare_losses
from sarto.launcher.compare.records import ComparedRun, ComparedScript, Comparison, Hours
from sarto.launcher.compare.scores import compare_scores
from sarto.launcher.compare.settings import differences
from sarto.launcher.report.gather import FORMAT, Results, StageResult, gather
from sarto.launcher.workspace.runs import Workspace


def compare(runs: Sequence[Run]) -> Comparison:
    """The first is the reference."""
    names = _names(runs)
    siblings = len({run.folder.parent for run in runs}) == 1 and all("variant" in run.plan for run in runs)
    labelled = {run.folder.name if siblings else name: run for run, name in zip(runs, names, strict=True)}
    results = {label: _results(run) for label, run in labelled.items()}
    lone = _lone_script(runs)
    settings = dict(differences([_settings(run, lone) for run in runs]))
    splits, unpaired = compare_scores(labelled, results)
    losses, unlike = compare_losses(labelled)
    return Comparison(
        runs=[
            ComparedRun(
                label=label,
                name=names[place],
                missing=found["missing"],
                settings={key: values[place] for key, values in settings.items()},
                hours=_hours(found["stages"]),
            )
            for place, (label, found) in enumerate(results.items())
        ],
        hours=_hours(stage for found in results.values() for stage in found["stages"]),
        splits=splits,
        scripts=_scripts(labelled, results, lone),
        losses=losses,
        warnings=[*unpaired, *unlike, *_changed_files(runs, lone)],
    )


def _names(runs: Sequence[Run]) -> list[str]:
    names = [Workspace(run.store.path.parent).name_of(run) for run in runs]
    return names if len(set(names)) == len(names) else [str(run.folder) for run in runs]


def _results(run: Run) -> Results:
    """A whole report is kept, since it may be all that a purge has left."""
    stored: Results | None = find_record(run.folder / RESULTS, FORMAT)
    fresh = (
        stored
        and stored["complete"]
        and (run.output(run.stages[-1]) or not all(map(run.output, run.stages[:-1])))
    )
    return stored if stored and fresh else gather(run)


def _lone_script(runs: Sequence[Run]) -> str | None:
    """One name for them, where each run has one script: `sarto submit` names it after its run."""
    names = [list(run.plan["recipe"].get("scripts", ())) for run in runs]
    return names[0][0] if {len(own) for own in names} == {1} else None


def _settings(run: Run, lone: str | None) -> dict[str, Any]:
    written = run.recipe().model_dump(mode="json", exclude={"name"}, context=FOR_LOADING)
    return written | {"scripts": {lone or name: script for name, script in written["scripts"].items()}}


def _changed_files(runs: Sequence[Run], lone: str | None) -> Iterator[str]:
    """No setting shows that a script was edited between two runs."""
    digests: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for stage in (stage for run in runs for stage in run.of_kind("script")):
        settings = ScriptSettings.model_validate(stage.settings)
        for file, digest in (settings.code.used | settings.files).items():
            digests[lone or stage.labels["script"]][file].add(digest)
    for name, files in digests.items():
        if changed := [file for file, found in files.items() if len(found) > 1]:
            yield f"Files that the script {name} uses differ between runs: {', '.join(changed)}."


def _scripts(
    runs: Mapping[str, Run], results: Mapping[str, Results], lone: str | None
) -> list[ComparedScript]:
    found: dict[tuple[str, ...], ComparedScript] = {}
    for label, run in runs.items():
        records: Mapping[str, ScriptRecord] = cast(Mapping[str, Any], results[label]).get("scripts", {})
        for name, record in records.items():
            keys = (stage.key for stage in run.of_kind("script") if stage.labels["script"] == name)
            new = ComparedScript(
                script=lone or name,
                runs=[],
                seeds=len(record["runs"]),
                metrics=record["metrics"],
                sd=record["sd"],
            )
            found.setdefault((new["script"], *keys), new)["runs"].append(label)
    return list(found.values())


def _hours(stages: Iterable[StageResult]) -> Hours:
    """A result that several share counts once."""
    distinct = {stage["key"]: stage for stage in stages}.values()

    def total(unit: Literal["cpus", "gpus"] | None = None) -> float:
        return sum((s["seconds"] or 0) * ((s[unit] or 0) if unit else 1) for s in distinct) / 3600

    return Hours(wall=total(), cpu=total("cpus"), gpu=total("gpus"))
