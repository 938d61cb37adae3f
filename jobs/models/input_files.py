"""From a command's FILE arguments to files that can be read more than once."""

import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path

from sarto.configs.errors import InputError
from sarto.corpus.readers import Notes, list_files
from sarto.corpus.readers.files import data_files
from sarto.jobs.models.settings import InputFile


@contextmanager
def find_files(arguments: Sequence[str], notes: Notes) -> Iterator[list[InputFile]]:
    """In the order given. The files of a folder or a glob are sorted by name."""
    if arguments.count("-") > 1:
        raise InputError("Standard input can be read only once. Give `-` once.")
    with ExitStack() as copies:
        files = []
        for argument in arguments:
            if _is_several(argument):
                files += _listed(argument, notes)
            else:
                files.append(copies.enter_context(rereadable(argument)))
        yield files


@contextmanager
def rereadable(argument: str) -> Iterator[InputFile]:
    """The readers look at a file several times, so standard input or a pipe is saved first."""
    path = Path(argument)
    if argument != "-" and not _is_pipe(argument):
        yield InputFile(path=path, name=argument)
        return
    with tempfile.TemporaryDirectory(prefix="sarto-") as folder:
        copy = Path(folder, path.name)
        with (
            nullcontext(sys.stdin.buffer) if argument == "-" else path.open("rb") as source,
            copy.open("wb") as sink,
        ):
            shutil.copyfileobj(source, sink)
        yield InputFile(path=copy, name="standard input" if argument == "-" else argument, is_copy=True)


@contextmanager
def by_their_names(files: Iterable[InputFile]) -> Iterator[Callable[[str], str]]:
    """Errors call a temporary copy by its name. So does any warning that is passed to the function given."""
    copies = [file for file in files if file.is_copy]

    def reword(message: str) -> str:
        for file in copies:
            message = message.replace(str(file.path), file.name)
        return message

    try:
        yield reword
    except InputError as error:
        if not copies:
            raise
        raise InputError(reword(str(error))) from None


def _is_pipe(argument: str) -> bool:
    # Unlike Path's, these do not raise for a long name or an unreadable parent.
    return os.path.exists(argument) and not os.path.isfile(argument) and not os.path.isdir(argument)  # noqa: PTH110, PTH112, PTH113


def _is_several(argument: str) -> bool:
    """A saved data set is one table, and so is a folder with one text in each file."""
    if not os.path.isdir(argument):  # noqa: PTH112
        return not os.path.exists(argument) and not set(argument).isdisjoint("*?[")  # noqa: PTH110
    with suppress(InputError):
        return not data_files(argument)
    return True


def _listed(pattern: str, notes: Notes) -> list[InputFile]:
    files, skipped = list_files([pattern])
    for file in skipped:
        if file["reason"] != "hidden":
            notes.warn(pattern, f"left out ({file['reason']}).", file["name"])
    names = (file.path if Path(pattern).is_absolute() else os.path.relpath(file.path) for file in files)
    return [InputFile(path=Path(name), name=name) for name in names]
