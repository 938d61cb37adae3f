"""The source files of a user's folder: not its data, environments, workspaces or what git ignores."""

import os
import subprocess
import tempfile
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from sarto.jobs.store.store import STORE

SHELLS = {"", ".sh", ".bash", ".zsh", ".sbatch", ".slurm"}
PROGRAMS = SHELLS - {""} | {
    *(".py", ".pyx", ".r", ".jl", ".pl", ".pm", ".rb", ".lua", ".js", ".mjs", ".cjs", ".ts", ".php", ".awk"),
    *(".c", ".h", ".cc", ".cpp", ".hpp", ".cu", ".cuh", ".f90", ".rs", ".go", ".java", ".scala", ".m"),
    *(".sed", ".sql", ".mk", ".smk", ".nf"),
}
SETTINGS = {".yaml", ".yml", ".toml", ".ini", ".cfg", ".conf", ".gin", ".jsonnet", ".j2", ".jinja"}

_BUILD_FILES = ("Makefile", "makefile", "Snakefile", "CMakeLists.txt", "go.mod", "package.json")
_INSTALLED = ("__pycache__", "node_modules", "site-packages")
_MARKS_OF_NO_CODE = ("pyvenv.cfg", "conda-meta", STORE)


def is_source(path: Path) -> bool:
    """By its name, or for a name without an extension, by its first line."""
    if path.suffix or path.name in _BUILD_FILES:
        return path.suffix.lower() in PROGRAMS | SETTINGS or path.name in _BUILD_FILES
    with suppress(OSError):
        if os.access(path, os.X_OK) and path.is_file():
            with path.open("rb") as file:
                return file.read(2) == b"#!"
    return False


def holds_no_code(folder: Path) -> bool:
    """Whether it is an environment or a workspace."""
    return folder.name in _INSTALLED or any(os.path.lexists(folder / name) for name in _MARKS_OF_NO_CODE)


def files_in(folder: Path, left_out: Collection[Path] = ()) -> Iterator[Path]:
    """Hidden files and links to folders are passed over too."""
    for parent, folders, files in os.walk(folder):
        paths = (Path(parent, name) for name in sorted(folders) if not name.startswith("."))
        folders[:] = [path.name for path in paths if path not in left_out and not holds_no_code(path)]
        paths = (Path(parent, name) for name in sorted(files) if not name.startswith("."))
        yield from (path for path in paths if path not in left_out)


def ignored_by_git(folder: Path) -> set[Path]:
    """Files and whole folders. A `.gitignore` also counts outside a repository."""
    listing = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
    names = git(folder, *listing)
    if names is None or "./" in names.split("\0"):
        with tempfile.TemporaryDirectory() as empty:
            git(folder, "init", "--quiet", "--bare", "--template=", empty)
            names = git(folder, f"--git-dir={empty}", "--work-tree=.", *listing)
    return {folder / name for name in (names or "").split("\0") if name}


def git(folder: Path, *arguments: str) -> str | None:
    """What it prints, or None where it fails or is not installed."""
    try:
        command = ["git", "--no-optional-locks", *arguments]
        return os.fsdecode(subprocess.run(command, cwd=folder, capture_output=True, check=True).stdout)
    except (OSError, subprocess.CalledProcessError):
        return None
