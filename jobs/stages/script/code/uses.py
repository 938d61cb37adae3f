"""The code that a command uses: the files that it names, and what those import or name in turn.

Nothing is run. Where a file picks its imports at run time, all Python files beside and below it count.
"""

import ast
import os
import re
import warnings
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from sarto.jobs.stages.script.code.listing import PROGRAMS, SETTINGS, SHELLS, holds_no_code, is_source

_TOKEN = re.compile(r"[\w./+@-]+")
_MODULE = re.compile(r"[A-Za-z_]\w*(\.\w+)*")
_RUN_AS_MODULE = re.compile(r"(?:^|\s)(?:-m|--module)[\s=]+([\w.]+)")
_COMMENT = re.compile(r"^\s*(#|//).*", re.MULTILINE)
_IMPORTS_BY_NAME = {"import_module", "__import__", "iter_modules", "walk_packages", "run_module"}
_BUILD_TOOLS = {"make", "cmake", "cargo", "go", "npm", "snakemake"}
_LARGEST_JSON_SETTINGS = 256_000


class Uses:
    """`files` and `words` grow as it follows a command."""

    def __init__(self, folder: Path, sources: Collection[Path], left_out: Collection[Path]) -> None:
        self.files: set[Path] = set()
        self.words: set[str] = set()
        """Every name that the code mentions, which may be that of a file that it reads."""
        self.packages: set[str] = set()
        """The top-level names that it imports."""
        self._folder, self._sources, self._left_out = folder, sources, left_out
        self._unread: list[Path] = []
        self._by_name: dict[str, list[Path]] = defaultdict(list)
        for path in sources:
            self._by_name[path.parent.name if path.name == "__init__.py" else path.stem].append(path)

    def follow(self, command: Iterable[str]) -> None:
        words = list(command)
        self._add(named_files(self._folder, words))
        self._read_text(" ".join(words), self._folder)
        if Path(words[0]).name in _BUILD_TOOLS:
            self._add(self._sources)
        for option, code in pairwise(words):
            if option == "-c":
                self._read_python(code, self._folder)
        while self._unread:
            path = self._unread.pop()
            content, suffix = path.read_bytes(), path.suffix.lower()
            is_python = suffix == ".py" or re.match(rb"#!.*python", content)
            if b"\0" not in content and not (is_python and self._read_python(content, path.parent)):
                # Other languages leave the extension out of an import.
                implied = path.suffix if suffix in PROGRAMS - SHELLS else ""
                self._read_text(_COMMENT.sub("", content.decode(errors="replace")), path.parent, implied)

    def _add(self, paths: Iterable[Path]) -> None:
        for path in paths:
            if path not in self.files and path.is_file():
                self.files.add(path)
                self._unread.append(path)

    def _read_python(self, code: str | bytes, beside: Path) -> bool:
        """False where it does not parse."""
        try:
            with warnings.catch_warnings(action="ignore"):
                nodes = list(ast.walk(ast.parse(code)))
        except (SyntaxError, ValueError, RecursionError):
            return False
        docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
        for node in nodes:
            match node:
                case ast.Import(names):
                    for alias in names:
                        self._import(alias.name, beside)
                case ast.ImportFrom(module, names, level):
                    for alias in names:
                        self._import(".".join(filter(None, (module, alias.name))), beside, level)
                case ast.Constant(str(text)) if node not in docstrings:
                    self._read_text(text, beside)
                case ast.List(items) | ast.Tuple(items):  # Perhaps a command.
                    words = [str(item.value) for item in items if isinstance(item, ast.Constant)]
                    self._read_text(" ".join(words) * ("-m" in words), beside)
                case ast.Call(ast.Name(name) | ast.Attribute(_, name), given) if name in _IMPORTS_BY_NAME:
                    if given and isinstance(given[0], ast.Constant) and _MODULE.match(str(given[0].value)):
                        self._import(str(given[0].value), beside)
                    else:
                        self._add(p for p in self._sources if p.suffix == ".py" and beside in p.parents)
        return True

    def _read_text(self, text: str, beside: Path, implied: str = "") -> None:
        for module in _RUN_AS_MODULE.findall(text):
            self._import(f"{module}.__main__", beside)
        for token in set(_TOKEN.findall(text)):
            self.words.update(token.split("/"))
            if "." in token or token.rpartition("/")[2] in self._by_name:
                self._add(self._named(token, beside) or self._named(token + implied, beside))
            if "." in token and _MODULE.fullmatch(token) and not is_source(Path(token)):
                self._import(token, beside, dotted=True)
        with suppress(OSError, ValueError):  # A folder of settings, as Hydra takes.
            if (named := _join(beside, text)) not in (beside, self._folder) and named.is_dir():
                inside = (p for p in self._sources if p.suffix in SETTINGS and named in p.parents)
                self._add(inside if self._folder in named.parents else ())

    def _named(self, token: str, beside: Path) -> list[Path]:
        """What comes before a slash may be a variable, as in `$HERE/train.py`, or be joined on later."""
        for tail in (token, *(token[slash.end() :] for slash in re.finditer("/", token))):
            if found := list(filter(self._is_code, {_join(self._folder, tail), _join(beside, tail)})):
                return found
        return [path for path in self._by_name.get(Path(token).stem, ()) if path.name == Path(token).name]

    def _import(self, module: str, beside: Path, level: int = 0, dotted: bool = False) -> None:
        """`dotted` is for text that only may be a module's name, which must then be in a package."""
        parts = module.split(".")
        roots = [_join(beside, "../" * (level - 1))] if level else self._roots(parts, beside)
        for root in roots:
            if dotted and not (root / parts[0]).is_dir() and not parts[-1][:1].isupper():
                continue
            stems = [root.joinpath(*parts[:depth]) for depth in range(not level, len(parts) + 1)]
            files = (file for stem in stems for file in (stem / "__init__.py", Path(f"{stem}.py")))
            self._add(filter(self._is_code, files))
            self.packages.update(parts[: not level])

    def _roots(self, parts: list[str], beside: Path) -> list[Path]:
        """The nearest folders that hold a module. Else any other, which may be added to Python's path."""

        def holds(root: Path) -> bool:
            stems = (root.joinpath(*parts[:depth]) for depth in range(1, len(parts) + 1))
            return any(self._is_code(f) for stem in stems for f in (stem / "__init__.py", Path(f"{stem}.py")))

        if near := list(filter(holds, {beside, self._folder})):
            return near
        files = (path for part in parts for path in self._by_name.get(part, ()))
        roots = {root for path in files for root in path.parents if self._folder in root.parents}
        return [root for root in roots if holds(root) and not (root / "__init__.py").exists()]

    def _is_code(self, path: Path) -> bool:
        if path in self._sources:
            return True
        if not (path.suffix == ".json" or path.suffix.lower() in PROGRAMS) or not os.path.isfile(path):  # noqa: PTH113
            return False
        if any(up in self._left_out or holds_no_code(up) for up in (path, *path.parents)):
            return False
        if path.suffix == ".json":
            return self._folder in path.parents and path.stat().st_size <= _LARGEST_JSON_SETTINGS
        return True


def named_files(folder: Path, command: list[str]) -> Iterator[Path]:
    """The source files that are whole words of a command, ignored or not, and a program built there."""
    for position, word in enumerate(command):
        path = _join(folder, word)
        if os.path.isfile(path) and not any(map(holds_no_code, path.parents)):  # noqa: PTH113
            is_built = not position and "/" in word and folder in path.parents
            if is_built or (is_source(path) and (path.suffix or folder in path.parents)):
                yield path


def _join(folder: Path, path: str) -> Path:
    return Path(os.path.normpath(folder / path))
