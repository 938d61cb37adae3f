"""The flags that say how a file is read, for every command that takes one."""

import functools
import inspect
import os
import re
from collections.abc import Callable
from typing import Annotated, Any

import typer
from more_itertools import always_iterable

from sarto.configs.errors import InputError

_COLUMN = "by header, or by number from 1."
_FLAGS: dict[str, tuple[Any, str, str]] = {
    "text_column": (list[str], "--text-column", f"The column of texts or tokens, {_COLUMN} Repeat to join."),
    "text_pair_column": (str, "--text-pair-column", f"The column of a pair's second text, {_COLUMN}"),
    "label_column": (
        list[str],
        "--label-column",
        f"The column of labels or tags, {_COLUMN} Can be repeated.",
    ),
    "id_column": (str, "--id-column", f"The column of ids, {_COLUMN}"),
    "group_column": (str, "--group-column", f"The column of groups, {_COLUMN}"),
    "sentence_column": (
        str,
        "--sentence-column",
        f"With one token a row, the column of sentences, {_COLUMN}",
    ),
    "label_file": (str, "--label-file", "A second file that holds the labels."),
    "split": (str, "--split", "The key to read in a JSON object that holds several splits."),
    "labels": (str, "--labels", "Names for class or tag numbers from 0: a file of them, or a,b,c."),
    "label_separator": (str, "--label-separator", "What separates several labels in one cell."),
    "decimal": (str, "--decimal", "The decimal mark in a regression's values: point or comma."),
    "input_format": (str, "--input-format", "What a text file holds: text, csv, json, conll or label_first."),
    "encoding": (str, "--encoding", "The file's encoding, such as utf-8 or cp1252."),
    "delimiter": (str, "--delimiter", "One character, or tab, comma, semicolon, space or pipe."),
    "header": (bool, "--header/--no-header", "Whether the first row holds column names."),
    "quoting": (bool, "--quoting/--no-quoting", "Whether double quotes enclose values."),
    "quote_char": (str, "--quote-char", "What encloses values, if it is not the double quote."),
    "escape_char": (str, "--escape-char", "What makes the next character part of the text, such as \\."),
    "skip_lines": (int, "--skip-lines", "Lines to pass over at the top."),
    "sheet": (str, "--sheet", "The sheet of a workbook."),
}


def reading_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Replace a command's `reading` parameter with one flag for each setting.

    The readers' messages name a recipe's settings, so they are reworded here to name the flags.
    """

    @functools.wraps(command)
    def with_flags(**arguments: Any) -> None:
        flags = {name: value for name in _FLAGS if (value := arguments.pop(name, None)) is not None}
        try:
            command(**arguments, reading=_reading(flags))
        except InputError as error:
            raise InputError(as_flags(str(error))) from None

    signature = inspect.signature(command)
    parameters = [parameter for name, parameter in signature.parameters.items() if name != "reading"]
    for name, (kind, flag, text) in _FLAGS.items():
        annotation = Annotated[kind | None, typer.Option(flag, help=text, show_default=False)]  # type: ignore[valid-type]
        parameters.append(
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
        )
    with_flags.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    with_flags.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return with_flags


def as_flags(message: str) -> str:
    """Turn `header: false` into `--no-header`, `columns.text` into `--text-column`, and so on."""
    message = re.sub(r"`columns\.(\w+)`", lambda match: f"`--{match[1].replace('_', '-')}-column`", message)
    message = re.sub(r"`(header|quoting): true`", r"`--\1`", message)
    message = re.sub(r"`(header|quoting): false`", r"`--no-\1`", message)
    keys = "|".join(_FLAGS).replace("input_format", "format")
    return re.sub(
        rf"`({keys}):?( [^`]+)?`",
        lambda match: (
            f"`{_FLAGS[match[1].replace('format', 'input_format')][1].partition('/')[0]}{match[2] or ''}`"
        ),
        message,
    )


def _reading(flags: dict[str, Any]) -> Any:
    from sarto.configs.schema.reading import Columns
    from sarto.jobs.models.settings import checked_reading

    columns = {}
    for role in Columns.model_fields:
        if names := list(filter(None, always_iterable(flags.pop(f"{role}_column", None)))):
            given = [int(name) if name.isdecimal() else name for name in names]
            columns[role] = given if len(given) > 1 else given[0]
    if "," in flags.get("labels", "") and not os.path.exists(flags["labels"]):  # noqa: PTH110 (Path.exists raises for a long name)
        flags["labels"] = [name.strip() for name in flags["labels"].split(",")]
    return checked_reading({"columns": columns, "format": flags.pop("input_format", None), **flags})
