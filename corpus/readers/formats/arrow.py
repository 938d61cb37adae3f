"""Parquet, Arrow, and folders saved by `datasets`. Only the columns that are asked for are read."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from more_itertools import sliced

from sarto.configs.errors import InputError
from sarto.corpus.readers import limits
from sarto.corpus.readers.files import data_files
from sarto.corpus.readers.source import Source
from sarto.corpus.readers.table import FileTable, Record

_BATCH_BYTES = 4 << 20


def open_arrow(source: Source) -> FileTable:
    files = data_files(source.path)
    if not files:
        return FileTable(source.path, None, 1, [])
    with _opened(files[0]) as file:
        schema = pq.read_schema(file) if source.format == "parquet" else _ipc(file).schema
        names, classes = list(schema.names), _class_names(schema)

    def read(wanted: Sequence[int]) -> Iterator[Record]:
        columns, number = [names[index] for index in wanted], 0
        for path in files:
            with _opened(path) as file:
                for batch in _batches(path, file, columns, source.format == "parquet"):
                    values = [_named(batch[name].to_pylist(), classes.get(name)) for name in columns]
                    for row in zip(*values, strict=True):
                        number += 1
                        if any(isinstance(value, str) and len(value) > limits.RECORD_CHARS for value in row):
                            raise _too_long(f"{source.path} row {number}")
                        yield number, list(row)

    return FileTable(source.path, names, len(names), [], read, "row")


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with path.open("rb") as file:
            yield file
    except (pa.ArrowException, OSError, KeyError, UnicodeError) as error:
        raise InputError(f"{path} is damaged, cut short or missing ({error}). Copy it again.") from None


def _ipc(file: Any) -> Any:
    is_file = file.read(6) == b"ARROW1"
    file.seek(0)
    return pa.ipc.open_file(file) if is_file else pa.ipc.open_stream(file)


def _batches(path: Path, file: Any, columns: list[str], is_parquet: bool) -> Iterator[pa.RecordBatch]:
    """Few enough rows at a time to turn into Python's objects."""
    reader = _parquet_batches(path, file, columns) if is_parquet else _ipc(file)
    if isinstance(reader, pa.RecordBatchFileReader):
        reader = map(reader.get_batch, range(reader.num_record_batches))
    for whole in reader:
        batch = whole.select(columns)
        yield from sliced(batch, 32 if batch.nbytes > _BATCH_BYTES else 256)


def _parquet_batches(path: Path, file: Any, columns: list[str]) -> Iterator[pa.RecordBatch]:
    # A long text that many rows share is stored once. Read as a dictionary, it stays so.
    strings = [field.name for field in pq.read_schema(file) if field.type in (pa.string(), pa.large_string())]
    reader = pq.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False, read_dictionary=strings)
    for index in range(reader.num_row_groups):
        group = reader.metadata.row_group(index)
        chunks = [group.column(column) for column in range(group.num_columns)]
        size = sum(
            chunk.total_uncompressed_size
            for chunk in chunks
            if chunk.path_in_schema in columns or chunk.path_in_schema.partition(".")[0] in columns
        )
        if size > 4 * limits.RECORD_CHARS * max(group.num_rows, 1):
            raise _too_long(f"{path} row group {index + 1}")
        if size > limits.ROW_GROUP_BYTES:
            raise InputError(
                f"{path} row group {index + 1}: more than {limits.ROW_GROUP_BYTES >> 30} GiB when "
                "decompressed, the limit. Write it with a smaller `row_group_size`."
            )
        rows = min(65536, max(1, group.num_rows * 16 * _BATCH_BYTES // max(size, 1)))
        yield from reader.iter_batches(rows, row_groups=[index], columns=columns, use_threads=False)


def _class_names(schema: pa.Schema) -> dict[str, list[str]]:
    """`datasets` stores a class as its number, and the names in the schema."""
    try:
        features = json.loads((schema.metadata or {})[b"huggingface"])["info"]["features"]
        inner = {name: f[0] if isinstance(f, list) else f.get("feature", f) for name, f in features.items()}
        return {name: f["names"] for name, f in inner.items() if f.get("_type") == "ClassLabel"}
    except (LookupError, ValueError, TypeError, AttributeError):
        return {}


def _named(value: Any, names: list[str] | None) -> Any:
    if names is None or value is None:
        return value
    if isinstance(value, list):
        return [_named(item, names) for item in value]
    if isinstance(value, int) and value < len(names):
        return names[value] if value >= 0 else None  # -1 marks a row without a label.
    return value


def _too_long(place: str) -> InputError:
    return InputError(
        f"{place}: a text of more than {limits.RECORD_CHARS:,} characters, the limit. Split it."
    )
