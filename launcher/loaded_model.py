"""A model that stays in memory, and the texts, columns and data frames that Python callers give it."""

import os
import tempfile
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from more_itertools import chunked

from sarto.configs.errors import InputError
from sarto.corpus.safe_lines import without_surrogates
from sarto.jobs.models.folder import model_at
from sarto.jobs.models.input_files import by_their_names
from sarto.jobs.models.settings import InputFile, checked_reading

_TEXTS_AT_ONCE = 1024


class Model:
    """What `load_model` returns."""

    def __init__(self, folder: str | os.PathLike[str], gpu: bool | None = None) -> None:
        from sarto.jobs.models.loading import load_predictor

        self._predictor = load_predictor(Path(folder), gpu)
        self._folder = model_at(Path(folder)).resolve()

    @property
    def kind(self) -> str:
        """The kind of task, such as `classification`."""
        return self._predictor.info.task_kind

    @property
    def labels(self) -> list[str]:
        """The task's classes, labels or entity types."""
        return list(self._predictor.info.labels)

    def predict(
        self, texts: Any, *, probabilities: bool = False, columns: Mapping[str, Any] | None = None
    ) -> list[dict[str, Any]]:
        """For each text, pair or row of a data frame, the line that `sarto predict` prints."""
        from sarto.jobs.models.input_rows import RowReader
        from sarto.jobs.models.text_input import checked_input

        if isinstance(texts, str | bytes | os.PathLike):
            raise InputError("`texts` is one string or path. Pass a list, such as [text], or a data frame.")
        if _column_names(texts) is None:
            if columns:
                raise InputError("`columns` is for a data frame, and `texts` is not one. Remove it.")
            paired = self._predictor.info.paired
            inputs = (checked_input(one, paired, number) for number, one in enumerate(_values(texts)))
            return self._answers(inputs, probabilities)
        with _as_file(texts) as file, by_their_names([file]) as reword:
            reading = checked_reading({"columns": _by_own_names(columns or {}, texts)})
            opened = RowReader(self._folder, reading, False).open(file.path)
            items = list(opened.items())
        _warn(map(reword, opened.notes.warnings))
        answers = self._answers((item.input for item in items), probabilities)
        return [
            a if item.id is None else {"id": item.id, **a} for item, a in zip(items, answers, strict=True)
        ]

    def evaluate(self, data: Any, **reading: Any) -> dict[str, Any]:
        """What `sarto evaluate --json` prints, for a file or a data frame. Keywords are reading settings."""
        from sarto.jobs.models.stream import evaluate_file

        if "columns" in reading:
            reading["columns"] = _by_own_names(reading["columns"], data)
        with _as_file(data) as file, by_their_names([file]) as reword:
            scores, found = evaluate_file(
                self._folder, file.path, reading=checked_reading(reading), predictor=self._predictor
            )
        _warn(map(reword, found))
        return dict(scores)

    def _answers(self, inputs: Iterable[Any], probabilities: bool) -> list[dict[str, Any]]:
        model, batches = self._predictor, chunked(inputs, _TEXTS_AT_ONCE)
        return [answer for batch in batches for answer in model.info.kind.answer(model, batch, probabilities)]


def _column_names(data: Any) -> list[Any] | None:
    """Those of a table from pandas, Polars, Arrow or `datasets`, or of a dictionary. Others have none."""
    if isinstance(data, Mapping):
        return list(data)
    # By the class, since pandas would also find a column or a row of that name.
    if hasattr(type(data), "column_names"):
        return list(data.column_names or ())
    return list(data.columns) if hasattr(type(data), "columns") else None


def _by_own_names(columns: Any, data: Any) -> Any:
    """pandas names unnamed columns 0, 1, and so on. There, 1 means `data[1]` and not the first column."""
    numbers = [name for name in _column_names(data) or () if isinstance(name, int)]

    def named(given: Any) -> Any:
        if isinstance(given, list | tuple):
            return list(map(named, given))
        return str(given) if numbers and isinstance(given, int) else given

    return (
        {role: named(given) for role, given in columns.items()} if isinstance(columns, Mapping) else columns
    )


def _values(column: Any) -> Iterable[Any]:
    """Python's own objects, from a column of any of those libraries, or from NumPy."""
    method = next((name for name in ("to_pylist", "tolist", "to_list") if hasattr(column, name)), None)
    return getattr(column, method)() if method else column


@contextmanager
def _as_file(data: Any) -> Iterator[InputFile]:
    """A data frame is saved, so that its columns are chosen and checked as a file's are."""
    import pyarrow as pa

    from sarto.corpus.shards.folder import write_batches
    from sarto.jobs.models.output_file import arrow_column

    if isinstance(data, str | os.PathLike):
        yield InputFile(path=Path(data), name=str(data))
        return
    if not (names := _column_names(data)) or len(set(map(str, names))) < len(names):
        raise InputError("Pass a data frame whose columns have distinct names, or a dictionary of lists.")
    columns = {}
    for name in names:
        column = data[name]
        if isinstance(column, str | Mapping) or not isinstance(column, Iterable) or _column_names(column):
            raise InputError(f"{name!r} is not a column of values. Pass a data frame, or a list of texts.")
        columns[str(name)] = arrow_column(list(_values(column)))
    if len(set(map(len, columns.values()))) > 1:
        raise InputError("The columns differ in length. Give each one value for every row.")
    table = pa.table(without_surrogates(columns))
    with tempfile.TemporaryDirectory(prefix="sarto-") as folder:
        write_batches(path := Path(folder, "frame.arrow"), table.schema, table.to_batches())
        yield InputFile(path=path, name="the data frame", is_copy=True)


def _warn(messages: Iterable[str]) -> None:
    for message in messages:
        warnings.warn(message, stacklevel=3)
