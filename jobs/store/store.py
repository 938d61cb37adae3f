"""The store: finished stages, each built aside, described by a manifest and published by one rename."""

import hashlib
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from sarto.configs.atomic import follow_umask, link_tree
from sarto.configs.errors import SartoError
from sarto.configs.records import find_record, write_record
from sarto.jobs.runtime import signals
from sarto.jobs.store.manifest import MANIFEST, Input, Manifest, Provenance
from sarto.jobs.store.stage import Stage, digest_of

STORE = "_store"
_AFRESH = "afresh"
_FAMILY = "family-"


@dataclass(frozen=True)
class Store:
    path: Path

    @classmethod
    def around(cls, path: Path) -> "Store":
        """The store that holds a path."""
        return cls(next(folder for folder in path.parents if folder.name == STORE))

    def folder(self, stage: Stage) -> Path:
        return self.path / stage.entry

    def manifest(self, entry: str) -> Manifest | None:
        try:
            return find_record(self.path / entry / MANIFEST)
        except ValueError:
            return None

    def manifests(self, kind: str) -> Iterator[Manifest]:
        """Those of all the published stages of a kind."""
        folders = sorted(self.path.glob(f"{kind}/*"))
        return filter(None, (self.manifest(f"{kind}/{folder.name}") for folder in folders))

    def is_whole(self, entry: str) -> bool:
        """Whether it was published and still has all its files."""
        manifest = self.manifest(entry)
        try:
            return manifest is not None and all(
                (self.path / entry / name).stat().st_size == size for name, size in manifest["files"].items()
            )
        except FileNotFoundError:
            return False

    def is_current(self, stage: Stage) -> bool:
        """Whether it is whole, and none of what it read has since been redone with another result."""
        manifest = self.manifest(stage.entry)
        if manifest is None or not self.is_whole(stage.entry):
            return False
        now = self.digests_read(stage)
        return all(now[role]["digest"] in (None, read["digest"]) for role, read in manifest["inputs"].items())

    def finished(self, stages: Iterable[Stage]) -> set[str]:
        """The entries that are current, with all that they come from. Inputs must precede their readers."""
        done: set[str] = set()
        for stage in stages:
            if done.issuperset(stage.reads.values()) and self.is_current(stage):
                done.add(stage.entry)
        return done

    def inputs(self, stage: Stage) -> dict[str, Path]:
        """The folders that a stage reads, checked: a purge can come while its job waits."""
        for role, entry in stage.reads.items():
            if not self.is_whole(entry):
                raise SartoError(
                    f"{stage.name} needs {stage.inputs[role]}, which is unfinished or has lost files. "
                    "Run the recipe again to make it."
                )
        return {role: self.path / entry for role, entry in stage.reads.items()} | self._relatives(stage)

    def scratch(self, stage: Stage) -> Path:
        """Named by the inputs' content, so that no checkpoint outlives what it was made from."""
        return self.path / "scratch" / stage.entry / digest_of(self.digests_read(stage))[:8]

    def begin(self, stage: Stage) -> None:
        """Make its scratch folder, marked so that the others of its family can find it."""
        ((scratch := self.scratch(stage)) / "out").mkdir(parents=True, exist_ok=True)
        if stage.family:
            (scratch / f"{_FAMILY}{stage.family}").mkdir(exist_ok=True)

    def publish(self, stage: Stage, facts: Provenance) -> None:
        """Move the stage's `out` folder into place, with a manifest that also holds `facts`."""
        out = self.scratch(stage) / "out"
        files = sorted(
            name
            for name in (path.relative_to(out).as_posix() for path in out.rglob("*") if path.is_file())
            if name != MANIFEST and not name.startswith(("record/", f".{MANIFEST}"))
        )
        manifest: Manifest = {
            "kind": stage.kind,
            "key": stage.key,
            "settings": stage.settings,
            "inputs": self.digests_read(stage),
            "family": stage.family,
            "size": stage.size,
            "files": {name: (out / name).stat().st_size for name in files},
            "digest": digest_of({name: _flush_and_digest(out / name) for name in files}),
            **facts,
        }
        write_record(out / MANIFEST, manifest)
        self._put_in_place(stage, out)
        self.discard(self.scratch(stage).parent)

    def publish_copy(self, stage: Stage, original: Manifest) -> None:
        """Publish another stage's files as this one's, by hard links.

        They are not gathered in its scratch folder, where after a kill a job could write through them.
        """
        own = {"key": stage.key, "settings": stage.settings, "inputs": self.digests_read(stage)}
        aside = self._in_trash()
        try:
            link_tree(self.path / stage.kind / original["key"], aside)
            write_record(aside / MANIFEST, {"reused": original["key"], **original, **own})
            self._put_in_place(stage, aside)
        finally:
            shutil.rmtree(aside, ignore_errors=True)

    def remove(self, stage: Stage) -> None:
        """Forget a stage's result and its checkpoints. It is then computed, and takes nothing from others."""
        scratch = self.scratch(stage).parent
        begun = self.folder(stage).exists() or scratch.exists()
        self.discard(self.folder(stage))
        self.discard(scratch)
        if begun and stage.family:
            (scratch / _AFRESH).mkdir(parents=True)
        elif "identity" in stage.labels:  # A stage that has a scratch folder is never reused.
            scratch.mkdir(parents=True)

    def discard(self, folder: Path) -> None:
        """Rename first, so that nobody meets a half-deleted folder."""
        if folder.exists():
            shutil.rmtree(folder.rename(self._in_trash()), ignore_errors=True)

    def digests_read(self, stage: Stage) -> dict[str, Input]:
        """Its inputs as they are now."""
        inputs: dict[str, Input] = {}
        for role, entry in stage.reads.items():
            kind, key = entry.split("/")
            manifest = self.manifest(entry)
            inputs[role] = {"kind": kind, "key": key, "digest": manifest["digest"] if manifest else None}
        return inputs

    def as_read(self, read: Input) -> Path | None:
        """An input's folder, if it still holds what was read."""
        manifest = self.manifest(entry := f"{read['kind']}/{read['key']}")
        same = manifest and manifest["digest"] == read["digest"]
        return self.path / entry if same and self.is_whole(entry) else None

    def _put_in_place(self, stage: Stage, out: Path) -> None:
        follow_umask(out)
        self.discard(self.folder(stage))
        self.folder(stage).parent.mkdir(exist_ok=True)
        out.rename(self.folder(stage))

    def _in_trash(self) -> Path:
        (self.path / "trash").mkdir(exist_ok=True)
        return self.path / "trash" / uuid.uuid4().hex

    def _relatives(self, stage: Stage) -> dict[str, Path]:
        """The other stages of its family that read the same, by role.

        `earlier` is the largest finished one that is smaller. `related.N` are all of them: first the finished
        ones' folders, and then the scratch folders of the others.
        """
        scratch = self.scratch(stage)
        if stage.family is None or (scratch.parent / _AFRESH).exists():
            return {}
        ours = self.digests_read(stage)
        sizes = {
            self.path / stage.kind / other["key"]: other["size"]
            for other in self.manifests(stage.kind)
            if (other["family"], other["inputs"]) == (stage.family, ours) and other["size"] != stage.size
            if self.is_whole(f"{stage.kind}/{other['key']}")
        }
        marks = self.path.glob(f"scratch/{stage.kind}/*/{scratch.name}/{_FAMILY}{stage.family}")
        begun = sorted(mark.parent for mark in marks if mark.parent != scratch)
        found = {f"related.{number}": folder for number, folder in enumerate([*sizes, *begun])}
        if smaller := [folder for folder, size in sizes.items() if size < stage.size]:
            found["earlier"] = max(smaller, key=sizes.__getitem__)
        return found


def _flush_and_digest(path: Path) -> str:
    """Flushed, because a node that dies after the rename must not take the content with it."""
    signals.beat()
    with path.open("rb") as file:
        os.fsync(file.fileno())
        return hashlib.file_digest(file, "sha256").hexdigest()
