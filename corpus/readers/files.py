"""From files, folders and globs to a list of files. Only names and sizes are looked at, so it is cheap."""

import glob
import hashlib
import json
import os
import re
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from sarto.configs.errors import InputError
from sarto.corpus.records import SkippedFile

_COMPRESSED = (".gz", ".zst", ".zstd", ".bz2", ".xz")
TABLES = (".csv", ".tsv", ".tab")
JSON = (".json", ".jsonl", ".ndjson")
SPLITS = {"train": "train", "test": "test"} | dict.fromkeys(("dev", "val", "valid", "validation"), "dev")
"""The usual names of splits, with what each is in a task."""
_TEXT = ("", ".txt", ".text", ".md")
_KNOWN = {*_TEXT, *TABLES, *JSON, ".parquet", ".arrow", ".feather", ".xlsx", ".pdf", ".docx"}
_ABOUT_THE_DATA = re.compile(r"(?i:readme|licen[cs]e)(\.md|\.txt)?|(README|LICEN[CS]E)[-_.].*")


class File(NamedTuple):
    path: str
    name: str
    """Its path from the folder that all the patterns share, which stays the same when that folder moves."""
    size: int
    mtime_ns: int


class FileListing(NamedTuple):
    """Both lists are sorted by name."""

    files: list[File]
    skipped: list[SkippedFile]


def extension(name: str) -> str:
    """What a name says of the content: `.jsonl` for `A.JSONL.gz`, and nothing for `law.952.1`."""
    stem, suffix = os.path.splitext(name.lower())  # noqa: PTH122
    if suffix in _COMPRESSED:
        suffix = os.path.splitext(stem)[1]  # noqa: PTH122
    return suffix if re.fullmatch(r"\.[a-z][a-z0-9]*", suffix) else ""


def data_files(path: Path | str) -> list[Path]:
    """The files that hold one table: the file itself, a folder's texts, or what `datasets` saved."""
    path = Path(path)
    if not os.path.exists(path):  # noqa: PTH110 (Path.exists raises where a parent is not readable)
        raise InputError(f"{path}: there is no such file. Check the path.")
    if not path.is_dir():
        return [path]
    if (path / "dataset_dict.json").exists():
        splits = ", ".join(sorted(str(state.parent) for state in path.glob("*/state.json")))
        raise InputError(f"{path} holds a data set's splits. Name one of them: {splits}.")
    if not (path / "state.json").exists():
        return [Path(file.path) for file in text_files(path).files]
    try:
        parts = json.loads((path / "state.json").read_bytes())["_data_files"]
        return [path / Path(part["filename"]).name for part in parts]
    except (OSError, ValueError, LookupError, TypeError, RecursionError):
        raise InputError(
            f"{path / 'state.json'} does not list the data set's files. Save it again."
        ) from None


def text_files(folder: Path) -> FileListing:
    """A folder that has one text in each file. If it has subfolders, they are classes."""
    try:
        files, skipped = list_files([folder])
    except InputError as error:
        raise InputError(f"{folder} is a folder. Name a file in it. {error}") from None
    if inner := [file for file in files if "/" in file.name]:
        skipped += [
            SkippedFile(name=f.name, reason="in no class's subfolder") for f in files if "/" not in f.name
        ]
        files = inner
    for file in files:
        *above, name = file.name.split("/")
        if extension(name) not in (*_TEXT, ".pdf", ".docx") or above[1:] or SPLITS.keys() & above:
            raise InputError(
                f"{folder} is a folder, and holds {file.name}. Name a file, or a folder that has a subfolder "
                "of text files for each class."
            )
    return FileListing(files, skipped)


def fingerprints(*paths: str | None) -> list[list[str]]:
    """All that decides how these files or folders are read, wherever they are."""
    found = []
    for path in map(Path, filter(None, paths)):
        names_count = path.is_dir() and not (path / "state.json").exists()
        for file in data_files(path):
            name = os.path.relpath(file, path) if names_count else extension(file.name)
            try:
                with file.open("rb") as content:
                    found.append([name, hashlib.file_digest(content, "sha256").hexdigest()])
            except OSError as error:
                raise InputError(f"{file} cannot be read: {error.strerror}.") from None
    return found


def list_files(patterns: Iterable[str | Path]) -> FileListing:
    """Every file under the patterns, once. A pattern that yields no file to read is an error."""
    searches = [(pattern, *_search(Path(os.path.normpath(Path(pattern).absolute())))) for pattern in patterns]
    start = len(os.path.commonpath([root for _, root, _ in searches]).rstrip("/")) + 1
    files: dict[str, File] = {}
    skipped: dict[str, SkippedFile] = {}
    for pattern, _, found in searches:
        readable, example = False, ""
        for path, outcome in found:
            name = path[start:]
            if isinstance(outcome, str):
                skipped[name] = SkippedFile(name=name, reason=outcome)
                example = example or f" Skipped: {name} ({outcome})."
            else:
                files[name] = File(path, name, outcome.st_size, outcome.st_mtime_ns)
                readable = True
        if not readable:
            raise InputError(f"{pattern}: no readable files were found. Check the path.{example}")
    return FileListing(
        [files[name] for name in sorted(files)], [skipped[name] for name in sorted(skipped.keys() - files)]
    )


_Found = Iterator[tuple[str, os.stat_result | str]]
"""Paths, each with its status or the reason to skip it."""


def _search(pattern: Path) -> tuple[Path, _Found]:
    # What exists is taken literally, so that brackets in a folder's name are not read as a glob.
    root = next(path for path in (pattern, *pattern.parents) if os.path.lexists(path))
    if root != pattern:
        return root, _match(str(root), pattern.relative_to(root).parts, frozenset())
    if root.is_dir():
        return root, _walk(str(root), frozenset())
    return root.parent, iter([(str(root), _status(str(root)))])


def _match(folder: str, parts: tuple[str, ...], above: frozenset[str]) -> _Found:
    """One level at a time, since glob's own `**` goes round and round a link to a folder above."""
    first, rest = parts[0], parts[1:]
    if first == "**" and rest:
        if (real := os.path.realpath(folder)) not in above:
            yield from _match(folder, rest, above)
            for name in glob.iglob("*/", root_dir=folder):  # noqa: PTH207
                yield from _match(f"{folder}/{name}", parts, above | {real})
        return
    # `*.dat` asks for files that a folder's listing would not take.
    asked = extension(first)
    for name in glob.iglob(first, root_dir=folder):  # noqa: PTH207
        path = os.path.normpath(f"{folder}/{name}")
        yield from _match(path, rest, above) if rest else _visit(path, frozenset(), asked)


def _visit(path: str, above: frozenset[tuple[int, int]], asked: str = "") -> _Found:
    name = path.rpartition("/")[2]
    if name.startswith((".", "~$")) or name == "__MACOSX":
        yield path, "hidden"
        return
    status = _status(path)
    if isinstance(status, str):
        yield path, status
    elif stat.S_ISDIR(status.st_mode):
        yield from _walk(path, above)
    elif _ABOUT_THE_DATA.fullmatch(name):
        yield path, "a README or licence file"
    elif (suffix := extension(name)) not in _KNOWN and suffix != asked:
        yield path, f"{suffix} files are read only when named, as in *{suffix}"
    else:
        yield path, status


def _walk(folder: str, above: frozenset[tuple[int, int]]) -> _Found:
    try:
        status = Path(folder).stat()
        names = os.listdir(folder)  # noqa: PTH208
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}. Make it readable, or leave it out.") from None
    if (identity := (status.st_dev, status.st_ino)) in above:
        yield folder, "a link to a folder above it"
        return
    data = None
    if "dataset_dict.json" in names:
        data = {state.parent.name for state in Path(folder).glob("*/state.json")}
    elif "state.json" in names and "dataset_info.json" in names:
        data = {part.name for part in data_files(folder)}
    for name in names:
        if data is None or name in data:
            yield from _visit(f"{folder}/{name}", above | {identity})
        else:
            yield f"{folder}/{name}", "a saved data set's metadata"


def _status(path: str) -> os.stat_result | str:
    try:
        status = os.stat(path)  # noqa: PTH116 (a Path for each of 100,000 files would double the time)
    except FileNotFoundError:
        return "a broken link"
    except OSError as error:
        return str(error.strerror).lower()
    if stat.S_ISREG(status.st_mode):
        return status if status.st_size else "empty"
    return status if stat.S_ISDIR(status.st_mode) else "not a regular file"
