"""What is in the store that no run refers to and no job is using."""

import json
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from sarto.configs.errors import InputError
from sarto.jobs.runtime.job import all_jobs, claim_file, jobs_of
from sarto.jobs.stages.kinds import KINDS
from sarto.launcher.backends.backends import observe
from sarto.launcher.workspace.lock import is_held, stage_lock
from sarto.launcher.workspace.runs import Workspace


def find_garbage(workspace: Workspace) -> Iterator[Path]:
    """Call with the workspace's lock held, so that no run is being added."""
    store = workspace.store
    if unreadable := workspace.read_runs()[1]:
        raise InputError(
            "\n".join([*unreadable.values(), "Until that is mended, nothing is known to be unused."])
        )
    live = [job for job, activity in observe(all_jobs(store)).items() if activity.live]
    stages = [stage for run in workspace.runs_and_history() for stage in run.stages]
    stages += [stage for job in live for stage in job.stages]
    wanted = {entry for stage in stages for entry in (stage.entry, *stage.reads.values())}
    # A sweep that is still to be extended builds on smaller ones.
    families = {stage.family for stage in stages if stage.family and not store.is_whole(stage.entry)}
    for kind in KINDS:
        for folder in (*store.path.glob(f"{kind}/*"), *store.path.glob(f"scratch/{kind}/*")):
            entry = f"{kind}/{folder.name}"
            if is_held(store, stage_lock(entry)):  # A run that is about to be submitted is preparing it.
                continue
            manifest = None if entry in wanted else store.manifest(entry)
            if entry not in wanted and not (manifest and manifest["family"] in families):
                yield folder
    logged = {job.folder for stage in stages for job in jobs_of(store, stage)} | {job.folder for job in live}
    logged |= {link.resolve() for run in workspace.runs() for link in run.folder.glob("logs/*")}
    yield from set(store.path.glob("jobs/*")) - logged
    yield from set(store.path.glob("claims/*")) - {claim_file(store, entry) for entry in wanted}
    running = {job.submission().get("code") for job in live}
    yield from (folder for folder in store.path.glob("code/*") if folder.name not in running)
    settings = json.dumps([stage.settings for stage in stages])
    for commit in store.path.glob("datasets/*/*/"):
        if f"/{commit.parent.name}/{commit.name}/" not in settings:
            yield commit
    yield from {mark.parent for mark in store.path.glob("tracking/wandb/offline-run-*/*.wandb.synced")}
    if not live:
        yield from (*store.path.glob("trash/*"), *store.path.glob("sources/*"))


def space_freed(paths: Iterable[Path]) -> dict[Path, int]:
    """The bytes that deleting each gives back, in this order. A file goes with the last of its hard links."""
    sizes, links = dict.fromkeys(paths, 0), Counter[int]()
    for path in sizes:
        below = (Path(folder, name) for folder, _, names in os.walk(path) for name in names)
        for status in map(Path.lstat, [path] if path.is_file() else below):
            links[status.st_ino] += 1
            sizes[path] += status.st_size * (links[status.st_ino] >= status.st_nlink)
    return sizes
