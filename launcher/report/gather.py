"""`results.json`, from whichever of a run's stages have finished. docs/results.md describes it."""

from collections.abc import Iterator, Mapping
from typing import Any, NotRequired, TypedDict, cast

from sarto.jobs.reporting.chapter import Chapter, Paragraph
from sarto.jobs.stages.kinds import CHAPTERS
from sarto.jobs.store.manifest import Origin
from sarto.jobs.store.run import Run
from sarto.jobs.store.stage import Stage
from sarto.launcher.compare.records import Comparison

FORMAT = 1


class StageResult(TypedDict):
    name: str
    kind: str
    key: str
    seconds: float | None
    cpus: float | None
    gpus: float | None
    versions: dict[str, str] | None
    origin: Origin | None


class Results(TypedDict):
    """It also has each chapter's records, under that chapter's key."""

    format: int
    run: str
    complete: bool
    missing: list[str]
    stages: list[StageResult]
    comparison: NotRequired[Comparison]


def gather(run: Run) -> Results:
    stages = run.stages[:-1] or run.stages  # Less the report, which an errand lacks.
    missing = [stage.name for stage in stages if not run.output(stage)]
    head = {"format": FORMAT, "run": run.name, "complete": not missing, "missing": missing}
    chapters: dict[str, object] = {
        chapter.key: {} if run.vary else chapter.gather(run) for chapter in CHAPTERS
    }
    if run.vary:
        from sarto.launcher.compare.comparison import compare

        chapters["comparison"] = compare(run.variants())
    finished = [_provenance(run, stage) for stage in stages if run.output(stage)]
    return cast(Results, {**head, **chapters, "stages": finished})


def chapters_of(results: Results) -> Iterator[tuple[Chapter[Any], Mapping[str, Any]]]:
    """Each with its records. An earlier release's results lack the chapters that have come since."""
    return ((chapter, cast(Mapping[str, Any], results).get(chapter.key, {})) for chapter in CHAPTERS)


def answers_in(results: Results) -> tuple[str, list[Paragraph]]:
    """The answers of the chapter that the work got furthest in, after its key."""
    found = [(chapter.key, list(chapter.answers(records))) for chapter, records in chapters_of(results)]
    return next((pair for pair in reversed(found) if pair[1]), ("", []))


def _provenance(run: Run, stage: Stage) -> StageResult:
    manifest: Mapping[str, object] = run.store.manifest(stage.entry) or {}
    facts = {key: manifest.get(key) for key in ("seconds", "cpus", "gpus", "versions", "origin")}
    return cast(StageResult, {"name": stage.name, "kind": stage.kind, "key": stage.key, **facts})
