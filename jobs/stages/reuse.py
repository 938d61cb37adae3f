"""Publishing a stage without computing it, because a finished stage has done the same work.

A key must be known at submission, so it names a stage's inputs by their keys. Other keys can still have the
same content: corrected labels leave a task's texts as they were, and a longer sweep may keep its winner.
That shows only once the inputs are finished. So the launcher asks for each stage whose inputs are, and a
job asks again just before it runs a stage.
"""

from functools import cache
from typing import Any

from sarto.jobs.stages.kind import StageKind
from sarto.jobs.store.manifest import Manifest
from sarto.jobs.store.stage import Stage
from sarto.jobs.store.store import Store


class FinishedWork:
    """One look at the store, for any number of stages. It reads each kind's manifests once."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._manifests = cache(lambda kind: list(store.manifests(kind)))

    def reuse_for(self, kind: StageKind[Any], stage: Stage) -> bool:
        """Returns whether the stage is now published. One that has begun, or is being redone, never is."""
        store = self._store
        if "identity" not in stage.labels or store.scratch(stage).parent.exists():
            return False
        if not all(map(store.is_whole, stage.reads.values())):
            return False
        ours = store.digests_read(stage)

        def did_the_same(other: Manifest) -> bool:
            theirs = other["inputs"]
            reads = {role: f"{read['kind']}/{read['key']}" for role, read in theirs.items()}
            # Its key proves that it has this stage's settings, and this version of its kind.
            if theirs.keys() != ours.keys() or other["key"] != kind.key(stage.labels["identity"], reads):
                return False
            return all(
                kind.part_used(stage, role, read, store) == kind.part_used(stage, role, theirs[role], store)
                for role, read in ours.items()
                if read != theirs[role]
            )

        # The newest first: where the same work was done twice, `--redo` has turned the older result down.
        alike = filter(did_the_same, self._manifests(stage.kind))
        for other in sorted(alike, key=lambda other: other.get("published", 0), reverse=True):
            entry = f"{stage.kind}/{other['key']}"
            if entry != stage.entry and store.manifest(entry) == other and store.is_whole(entry):
                store.publish_copy(stage, other)
                return True
        return False
