"""Predictions as JSON Lines, CSV, TSV or Parquet."""

import json
import math
import pickle
import sys
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple

from more_itertools import constrained_batches

from sarto.configs.atomic import atomically
from sarto.configs.errors import InputError, SartoError
from sarto.corpus.labelled.labels import Item
from sarto.corpus.readers.files import extension
from sarto.corpus.safe_lines import csv_line, json_line, without_surrogates
from sarto.jobs.models.folder import ModelInfo
from sarto.jobs.models.settings import OutputFormat, PredictSettings

if TYPE_CHECKING:
    import pyarrow as pa

DELIMITERS = {"csv": ",", "tsv": "\t"}

_FORMATS: dict[str, OutputFormat] = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".tab": "tsv",
    ".parquet": "parquet",
    ".pq": "parquet",
}
_COMPRESSIONS = {".gz": "gz", ".zst": "zst", ".zstd": "zst", ".bz2": "bz2", ".xz": "xz"}
_NOT_WRITTEN = (
    *(".xlsx", ".xls", ".ods", ".arrow", ".feather", ".orc", ".avro", ".npy", ".npz", ".pkl", ".pickle"),
    *(".h5", ".db", ".sqlite", ".zip", ".tar", ".tgz", ".7z", ".lz4", ".xml", ".html", ".conll"),
)
_ROW_GROUP_BYTES = 32 << 20


class Answered(NamedTuple):
    item: Item
    file: str
    kept: Mapping[str, Any]
    answer: Mapping[str, Any]


def output_format(asked: PredictSettings) -> OutputFormat:
    """A name that promises another format than the file would hold is refused."""
    output = asked.output or Path()
    suffix = extension(output.name)
    if not asked.format and suffix in _NOT_WRITTEN:
        raise InputError(
            f"{output}: predictions cannot be written as {suffix}. End the name in .jsonl, .csv, .tsv or "
            ".parquet. Add .gz, .zst, .bz2 or .xz to compress a text format."
        )
    chosen = asked.format or _FORMATS.get(suffix, "jsonl")
    if chosen == "parquet" and _compression(output):
        raise InputError(f"{output}: Parquet is compressed already. Remove {output.suffix} from the name.")
    return chosen


def write_answers(
    asked: PredictSettings,
    info: ModelInfo,
    kept: Sequence[str],
    batches: Iterable[Sequence[Answered]],
    stdout: BinaryIO | None = None,
) -> None:
    """`kept` names the kept columns of all files. An output file appears when it is whole."""
    chosen = output_format(asked)
    with _writing(asked.output, stdout or sys.stdout.buffer) as sink:
        if chosen in DELIMITERS:
            # Without the byte order mark, Excel takes a file for the local code page.
            if chosen == "csv" and asked.output and not _compression(asked.output):
                sink.write("\ufeff".encode())
            parts = _delimited(asked, info, kept, batches, DELIMITERS[chosen])
        elif chosen == "parquet":
            beside = asked.output.parent if asked.output and not _is_device(asked.output) else None
            _write_parquet(([_record(asked, row, row.kept) for row in b] for b in batches), sink, beside)
            return
        else:
            parts = (
                "".join(json_line(_record(asked, row, _as_json(row.kept))) for row in b) for b in batches
            )
        for part in parts:
            sink.write(part.encode())
            if not asked.output:
                sink.flush()


def arrow_column(values: Sequence[Any]) -> "pa.Array":
    """With the type that its values share, if Parquet has one that holds them all. Or else as text."""
    import pyarrow as pa

    try:
        try:
            column = pa.array(values, from_pandas=True)
        except UnicodeEncodeError:
            column = pa.array(without_surrogates(list(values)), from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError, ValueError):
        return _text_column(values)
    return column if _fits(column.type, values) else _text_column(values)


def _fits(kind: "pa.DataType", values: Sequence[Any]) -> bool:
    """Parquet has no type for `{}`. Arrow would turn `true` into a number, and a text into a list."""
    import pyarrow as pa

    if pa.types.is_struct(kind):
        records = [value for value in values if isinstance(value, Mapping)]
        return kind.num_fields > 0 and all(_fits(f.type, [r.get(f.name) for r in records]) for f in kind)
    if pa.types.is_list(kind):
        items = [item for value in values if isinstance(value, list) for item in value]
        return not any(isinstance(value, str) for value in values) and _fits(kind.value_type, items)
    return pa.types.is_boolean(kind) or bool not in set(map(type, values))


def _record(asked: PredictSettings, row: Answered, kept: Mapping[str, Any]) -> dict[str, Any]:
    record: dict[str, Any] = {"file": row.file} if asked.with_file else {}
    if row.item.id is not None:
        record["id"] = row.item.id
    record |= row.answer
    if kept:
        record |= zip(_renamed(kept, {"id", *record}), kept.values(), strict=True)
    return record


def _renamed(kept: Collection[str], taken: Collection[str]) -> Iterator[str]:
    """A kept `label` becomes `input_label`, beside the predicted one."""
    for name in kept:
        clashes = name in taken
        while clashes:
            name = f"input_{name}"
            clashes = name in taken or name in kept
        yield name


def _delimited(
    asked: PredictSettings,
    info: ModelInfo,
    kept: Sequence[str],
    batches: Iterable[Sequence[Answered]],
    delimiter: str,
) -> Iterator[str]:
    kind, number = info.kind, 0
    header = ["file"] * asked.with_file + kind.csv_header(info.labels, asked.probabilities)
    header += ["text_pair"] * info.paired
    yield csv_line([*header, *_renamed(kept, header)], delimiter)
    for batch in batches:
        lines = []
        for row in batch:
            number += 1
            before, after = [row.file] * asked.with_file, [_as_cell(row.kept.get(name)) for name in kept]
            for cells in kind.csv_rows(number, row.item, row.answer):
                lines.append(csv_line([*before, *cells, *after], delimiter))
        yield "".join(lines)


def _as_json(value: Any) -> Any:
    """Dates and decimals become text, and NaN becomes null."""
    if isinstance(value, Mapping):
        return {str(name): _as_json(inner) for name, inner in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_as_json, value))
    if isinstance(value, float):
        return value if math.isfinite(value) else None if math.isnan(value) else str(value)
    return value if isinstance(value, str | int | None) else str(value)


def _as_cell(value: Any) -> object:
    plain = _as_json(value)
    return json.dumps(plain, ensure_ascii=False) if isinstance(plain, list | dict | bool) else plain


def _text_column(values: Iterable[Any]) -> "pa.Array":
    import pyarrow as pa

    texts = [None if cell is None else str(cell) for cell in map(_as_cell, values)]
    return pa.array(without_surrogates(texts), pa.string())


def _write_parquet(batches: Iterable[list[dict[str, Any]]], sink: BinaryIO, beside: Path | None) -> None:
    """The batches wait on disk for the last, since a column's first values may not show its type."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    types: dict[str, set[pa.DataType]] = {}
    with tempfile.TemporaryFile(dir=beside) as waiting:
        count = 0
        for rows in batches:
            names = dict.fromkeys(name for row in rows for name in row)
            columns = {name: arrow_column([row.get(name) for row in rows]) for name in names}
            table = pa.table(without_surrogates(columns))
            for field in table.schema:
                types.setdefault(field.name, set()).add(field.type)
            pickle.dump(table, waiting)
            count += 1

        def stored() -> Iterator[pa.Table]:
            waiting.seek(0)
            return (pickle.load(waiting) for _ in range(count))

        common = {name: _common_type(own) for name, own in types.items()}
        varied = [name for name, own in types.items() if len(own) > 1]
        for table, name in ((table, name) for table in (stored() if varied else ()) for name in varied):
            try:
                _column_as(table, name, common[name])
            except (pa.ArrowException, OverflowError):  # Such as a 64-bit id among fractions.
                common[name] = pa.string()
        schema = pa.schema(common)
        tables = (pa.table([_column_as(t, *one) for one in common.items()], schema=schema) for t in stored())
        with pq.ParquetWriter(sink, schema, compression="zstd") as writer:
            for group in constrained_batches(
                tables, _ROW_GROUP_BYTES, get_len=lambda t: t.nbytes, strict=False
            ):
                writer.write_table(pa.concat_tables(group))


def _common_type(types: Iterable["pa.DataType"]) -> "pa.DataType":
    import pyarrow as pa

    try:
        schemas = [pa.schema({"column": one}) for one in sorted(types, key=str)]
        return pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except pa.ArrowException:
        return pa.string()


def _column_as(table: "pa.Table", name: str, wanted: "pa.DataType") -> Any:
    import pyarrow as pa

    found = table[name] if name in table.column_names else pa.nulls(len(table), wanted)
    if found.type == wanted:
        return found
    values = found.to_pylist()
    return _text_column(values) if wanted == pa.string() else pa.array(values, wanted)


def _compression(output: Path) -> str | None:
    return _COMPRESSIONS.get(output.suffix.lower())


def _is_device(output: Path) -> bool:
    return output.exists() and not output.is_file()


@contextmanager
def _writing(output: Path | None, stdout: BinaryIO) -> Iterator[BinaryIO]:
    if output is None:
        yield stdout
        return
    try:
        with ExitStack() as stack:
            # A pipe or a device is written to, since a rename would replace it.
            file = output if _is_device(output) else stack.enter_context(atomically(output.resolve()))
            sink: Any = stack.enter_context(file.open("wb"))
            if compression := _compression(output):
                from xopen import xopen

                # With threads, xopen may start a program, which Slurm's signals would end.
                sink = stack.enter_context(xopen(sink, "wb", threads=0, format=compression))
            yield sink
    except OSError as error:
        raise SartoError(f"The predictions were not written to {output}: {error}.") from error
