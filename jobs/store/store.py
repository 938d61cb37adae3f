"""The store: finished stages, each built aside, described by a manifest and published by one rename."""

import hashlib
import os
import shutil
import uuid
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from sarto.configs.errors import SartoError
from sarto.configs.records import find_record, write_record
from sarto.jobs.runtime import signals
from sarto.jobs.store.manifest import MANIFEST, Input, Manifest, Provenance
from sarto.jobs.store.stage import Stage, digest_of

STORE = "_store"
_AFRESH = "afresh"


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
        now = self._inputs(stage)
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
        return {role: self.path / entry for role, entry in (stage.reads | self._earlier(stage)).items()}

    def scratch(self, stage: Stage) -> Path:
        """Named by the inputs' content, so that no checkpoint outlives what it was made from."""
        return self.path / "scratch" / stage.entry / digest_of(self._inputs(stage))[:8]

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
            "inputs": self._inputs(stage),
            "family": stage.family,
            "size": stage.size,
            "files": {name: (out / name).stat().st_size for name in files},
            "digest": digest_of({name: _flush_and_digest(out / name) for name in files}),
            **facts,
        }
        write_record(out / MANIFEST, manifest)
        # safetensors makes its files private, whatever the umask. Colleagues should be able to read a model.
        for name in files:
            if name.endswith(".safetensors") and (out / name).stat().st_nlink == 1:
                shutil.copymode(out / MANIFEST, out / name)
        self.discard(self.folder(stage))
        self.folder(stage).parent.mkdir(exist_ok=True)
        out.rename(self.folder(stage))
        self.discard(self.scratch(stage).parent)

    def remove(self, stage: Stage) -> None:
        """Forget a stage's result and its checkpoints, and so also what it took from a smaller one."""
        scratch = self.scratch(stage).parent
        begun = self.folder(stage).exists() or scratch.exists()
        self.discard(self.folder(stage))
        self.discard(scratch)
        if begun and stage.family:
            (scratch / _AFRESH).mkdir(parents=True)

    def discard(self, folder: Path) -> None:
        """Rename first, so that nobody meets a half-deleted folder."""
        if folder.exists():
            trash = self.path / "trash" / uuid.uuid4().hex
            trash.parent.mkdir(exist_ok=True)
            folder.rename(trash)
            shutil.rmtree(trash, ignore_errors=True)

    def _inputs(self, stage: Stage) -> dict[str, Input]:
        inputs: dict[str, Input] = {}
        for role, entry in stage.reads.items():
            kind, key = entry.split("/")
            manifest = self.manifest(entry)
            inputs[role] = {"kind": kind, "key": key, "digest": manifest["digest"] if manifest else None}
        return inputs

    def _earlier(self, stage: Stage) -> dict[str, str]:
        """The largest published stage of its family that it can build on, in the role `earlier`."""
        if stage.family is None or (self.scratch(stage).parent / _AFRESH).exists():
            return {}
        inputs, folders = self._inputs(stage), (self.path / stage.kind).glob("*")
        found = [self.manifest(f"{stage.kind}/{folder.name}") for folder in folders]
        for other in sorted(filter(None, found), key=lambda manifest: -manifest["size"]):
            entry = f"{stage.kind}/{other['key']}"
            related = (other["family"], other["inputs"]) == (stage.family, inputs)
            if related and other["size"] < stage.size and self.is_whole(entry):
                return {"earlier": entry}
        return {}


def _flush_and_digest(path: Path) -> str:
    """Flushed, because a node that dies after the rename must not take the content with it."""
    signals.beat()
    with path.open("rb") as file:
        os.fsync(file.fileno())
        return hashlib.file_digest(file, "sha256").hexdigest()
