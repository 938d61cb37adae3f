"""What a script's run keeps beside its output, in `record/`."""

import json
import math
import os
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict

from sarto.configs.records import write_record
from sarto.configs.schema.script import Script, Value
from sarto.jobs.runtime.final_metrics import FINAL
from sarto.jobs.stages.script.running.metrics import Point
from sarto.jobs.stages.script.settings import ScriptSettings, search_path

if TYPE_CHECKING:
    from sarto.jobs.stages.script.running.traces import Traces

FAILURE = "failure.txt"
PACKAGES = "packages.json"

_LIST_PACKAGES = """
import json, platform
from importlib import metadata
found = {str(each.metadata["Name"]): each.version for each in reversed(list(metadata.distributions()))}
print(json.dumps({"python": platform.python_version(), **dict(sorted(found.items()))}))
"""


class ScriptResult(TypedDict):
    seed: int
    params: dict[str, Value]
    metrics: dict[str, float | None]
    """The last value of each. One that is not finite is null."""
    warnings: list[str]
    git_commit: str | None
    git_dirty: bool | None


def write_result(
    record: Path, settings: ScriptSettings, params: Mapping[str, Value], traces: "Traces"
) -> None:
    """A program that has done its work is not failed for its metrics."""
    script, metrics = settings.script, last_values(traces.points)
    warnings = [f"{traces.reported.fault}. It was left out."] if traces.reported.fault else []
    if script.metrics is not None and not metrics:
        warnings.append(f"No metrics were found in {{out}}/{script.metrics}. Check `metrics`.")
    if odd := [name for name, value in metrics.items() if value is None]:
        warnings.append(f"These metrics ended as NaN, null or infinity: {', '.join(odd)}.")
    result = ScriptResult(
        seed=settings.seed,
        params=dict(params),
        metrics=metrics,
        warnings=warnings,
        git_commit=settings.code.git_commit,
        git_dirty=settings.code.git_dirty,
    )
    write_record(record / FINAL, result)


def write_packages(record: Path, script: Script) -> None:
    """Those of the command's own Python, or for another program, of the one that it would find."""
    program = script.command[0] if Path(script.command[0]).name.startswith("python") else "python"
    program = str(Path(script.folder, program)) if "/" in program else program
    python = shutil.which(program, path=search_path(os.environ.get("PATH", os.defpath))) or sys.executable
    record.mkdir(parents=True, exist_ok=True)
    write_record(record / PACKAGES, {"packages": _packages(python)})


@cache
def _packages(python: str) -> dict[str, str]:
    try:
        listed = subprocess.run([python, "-c", _LIST_PACKAGES], capture_output=True, timeout=120, check=True)
        return json.loads(listed.stdout.splitlines()[-1])
    except (OSError, ValueError, IndexError, subprocess.SubprocessError):
        return {}


def last_values(points: Sequence[Point]) -> dict[str, float | None]:
    latest = {name: value for point in points for name, value in point.figures.items()}
    return {name: value if math.isfinite(value) else None for name, value in latest.items()}


def curve_points(points: Sequence[Point]) -> list[dict[str, float]]:
    """Where a program gives no whole steps, its reports are counted."""
    whole = all(point.step is None or point.step == int(point.step) for point in points)
    curves: list[dict[str, float]] = []
    for point in points:
        following = curves[-1]["step"] + 1 if curves else 1
        finite = {name: value for name, value in point.figures.items() if math.isfinite(value)}
        curves.append(finite | {"step": int(point.step) if whole and point.step is not None else following})
    return curves
