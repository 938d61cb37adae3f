"""The copy of a script's folder that is taken at submission: one zip file, named by its content."""

import glob
import hashlib
import importlib.util
import io
import os
import re
import zipfile
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from sarto.configs.errors import InputError
from sarto.configs.schema.script import Script
from sarto.configs.schema.section import Section
from sarto.configs.units import format_bytes
from sarto.jobs.stages.script.code.listing import files_in, git, ignored_by_git, is_source
from sarto.jobs.stages.script.code.uses import Uses, named_files
from sarto.jobs.store.stage import digest_of

SOURCES = "sources"
"""The store's folder of copies."""
MOST_BYTES = 100_000_000
MOST_FILES = 10_000

_RECIPE = re.compile(rb"^scripts:.*\bcommand:", re.MULTILINE | re.DOTALL)


class CodeCopy(Section):
    """What a job needs to know of a script's code."""

    archive: str
    """Its path in the store. Each file is in it under its absolute path."""
    used: dict[str, str]
    """The digest of each file that is in the key, by its path from the script's folder."""
    neighbours: list[str]
    """What lies beside the copied folders and is mentioned in the code, such as `../data`."""
    import_roots: list[str]
    """The copied folders that Python would import from in place, as after `pip install -e`."""
    git_commit: str | None = None
    git_dirty: bool | None = None


@dataclass(frozen=True)
class Project:
    """A folder that scripts run in. It is listed once for them all."""

    folder: Path
    data: Collection[Path]
    """What the recipe names as data."""

    @cached_property
    def _left_out(self) -> set[Path]:
        return {*ignored_by_git(self.folder), *(path for path in self.data if self.folder in path.parents)}

    @cached_property
    def _sources(self) -> set[Path]:
        return {path for path in files_in(self.folder, self._left_out) if is_source(path) and path.is_file()}

    @cached_property
    def _git(self) -> tuple[str | None, bool | None]:
        if not (commit := git(self.folder, "rev-parse", "HEAD")):
            return None, None
        return commit.strip(), bool(git(self.folder, "status", "--porcelain", "--untracked-files=no"))

    def copy(self, script: Script, command: list[str]) -> tuple[CodeCopy, bytes]:
        """`command` has every value that its placeholders can take."""
        listed = {path for pattern in script.code for path in self._listed(pattern)}
        files = {*(listed or self._sources), *named_files(self.folder, command)}
        _refuse_if_absurd(files, self.folder)
        uses = Uses(self.folder, files, () if listed else self._left_out)
        try:
            uses.follow(command)
            used = files if listed else uses.files
            _refuse_if_absurd(files := files | used, self.folder)
            contents = {path: path.read_bytes() for path in sorted(files)}
        except OSError as error:
            raise InputError(f"{error.filename} cannot be read: {error.strerror}.") from None
        archive = _zip(contents)
        above = {up for path in (self.folder, *files) for up in path.parents if self.folder not in up.parents}
        names = uses.words - {"", ".", ".."}
        code = CodeCopy(
            archive=f"{SOURCES}/{hashlib.sha256(archive).hexdigest()[:20]}.zip",
            used={
                os.path.relpath(path, self.folder): digest_of(contents[path].hex())
                for path in sorted(used)
                if path.suffix not in (".yaml", ".yml") or not _RECIPE.search(contents[path])
            },
            neighbours=sorted(str(up / name) for up in above - {self.folder} for name in names & _names(up)),
            import_roots=sorted({str(root) for name in uses.packages if (root := _root_of(name, files))}),
            git_commit=self._git[0],
            git_dirty=self._git[1],
        )
        return code, archive

    def _listed(self, pattern: str) -> list[Path]:
        matches = [pattern] if Path(pattern).exists() else glob.glob(pattern, recursive=True)  # noqa: PTH207
        paths = map(Path, matches)
        found = [f for path in paths for f in (files_in(path, self._left_out) if path.is_dir() else [path])]
        if not (files := list(filter(Path.is_file, found))):
            raise InputError(f"`code` lists {pattern}, which has no files. Check the path.")
        return files


def unpack(archive: Path, root: Path) -> list[str]:
    with zipfile.ZipFile(archive) as files:
        for member in files.infolist():
            mode = (file := Path(files.extract(member, root))).stat().st_mode
            if member.external_attr >> 16 & 0o100 and not mode & 0o100:
                file.chmod(mode | (mode & 0o444) >> 2)  # Whoever the umask lets read it may run it.
        return files.namelist()


def _zip(contents: dict[Path, bytes]) -> bytes:
    """With no times in it, so that the same code gives the same bytes."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for path, content in contents.items():
            member = zipfile.ZipInfo(str(path).encode(errors="replace").decode().lstrip("/"))
            member.external_attr = (0o755 if os.access(path, os.X_OK) else 0o644) << 16
            archive.writestr(member, content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def _refuse_if_absurd(files: Collection[Path], folder: Path) -> None:
    sizes = sorted(((path.stat().st_size, os.path.relpath(path, folder)) for path in files), reverse=True)
    if (total := sum(size for size, _ in sizes)) > MOST_BYTES or len(sizes) > MOST_FILES:
        largest = ", ".join(f"{name} ({format_bytes(size)})" for size, name in sizes[:5])
        raise InputError(
            f"the code in {folder} is too large to copy: {format_bytes(total)} in {len(sizes):,} files. "
            f"The largest are {largest}. Add data files to .gitignore, or list the code under `code`."
        )


def _names(folder: Path) -> set[str]:
    try:
        return {path.name for path in folder.iterdir()}
    except OSError:
        return set()


def _root_of(package: str, files: Collection[Path]) -> Path | None:
    """Where this Python finds a package, if that is among the copied files. Nothing is imported."""
    with suppress(ImportError, ValueError):
        if (spec := importlib.util.find_spec(package)) and spec.origin and Path(spec.origin) in files:
            return Path(spec.origin).parents[1 if spec.submodule_search_locations else 0]
    return None
