"""A copy of Sarto's code for jobs to run, so that an upgrade does not change what is queued."""

import hashlib
import importlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from sarto.configs.atomic import write_atomically
from sarto.jobs.store.store import Store

_PACKAGES = ("configs", "corpus", "jobs", "launcher", "slurm")


@dataclass(frozen=True)
class CodeSnapshot:
    store: Store

    @cached_property
    def _files(self) -> dict[str, bytes]:
        # Without an `__init__.py`, Python would blend the snapshot with the installed namespace.
        files = {"sarto/__init__.py": b""}
        for package in _PACKAGES:
            root = Path(importlib.import_module(f"sarto.{package}").__path__[0])
            for path in sorted(root.rglob("*")):
                name = path.relative_to(root)
                if path.is_file() and "__pycache__" not in name.parts:
                    files[f"sarto/{package}/{name}"] = path.read_bytes()
        return files

    @cached_property
    def folder(self) -> Path:
        digest = hashlib.sha256()
        for name, content in self._files.items():
            digest.update(f"{name}\0{len(content)}\0".encode() + content)
        return self.store.path / "code" / digest.hexdigest()[:12]

    def take(self) -> None:
        """Call with the workspace's lock held. Files that a purge has removed are put back."""
        for name, content in self._files.items():
            path = self.folder / name
            if not path.is_file() or path.stat().st_size != len(content):
                path.parent.mkdir(parents=True, exist_ok=True)
                write_atomically(path, content, durable=False)
