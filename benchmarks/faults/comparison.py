"""A finished run's results, as they are on disk. The store's own digests are not trusted."""

import hashlib
from collections.abc import Mapping

from sarto.jobs.runtime.final_metrics import FINAL
from sarto.jobs.store.manifest import MANIFEST
from sarto.jobs.store.run import Run


def digests(run: Run) -> dict[str, str]:
    """Of every file but those that hold timings: the report, the manifests, and the logs and curves."""
    found = {}
    for stage in run.stages:
        folder = run.store.folder(stage)
        for file in folder.rglob("*") if stage.kind != "report" else ():
            name = file.relative_to(folder).as_posix()
            is_timed = name == MANIFEST or (name.startswith("record/") and name != f"record/{FINAL}")
            if file.is_file() and not is_timed:
                found[f"{stage.name}/{name}"] = hashlib.sha256(file.read_bytes()).hexdigest()
    return found


def differences(expected: Mapping[str, str], found: Mapping[str, str]) -> list[str]:
    """Files that are changed, missing or extra."""
    return sorted(name for name in {*expected, *found} if expected.get(name) != found.get(name))
