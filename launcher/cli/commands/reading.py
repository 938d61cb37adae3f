"""The flags that say how a file is read, for every command that takes one."""

import functools
import inspect
import re
from collections.abc import Callable
from typing import Annotated, Any

import typer

from sarto.configs.errors import InputError

_COLUMN = "by header, or by number from 1."
_FLAGS: dict[str, tuple[Any, str, str]] = {
    "text_column": (str, "--text-column", f"The column of texts or tokens, {_COLUMN}"),
    "label_column": (str, "--label-column", f"The column of labels or tags, {_COLUMN}"),
    "id_column": (str, "--id-column", f"The column of ids, {_COLUMN}"),
    "input_format": (str, "--input-format", "What a text file holds: text, csv, json or conll."),
    "encoding": (str, "--encoding", "The file's encoding, such as utf-8 or cp1252."),
    "delimiter": (str, "--delimiter", "One character, or tab, comma, semicolon, space or pipe."),
    "header": (bool, "--header/--no-header", "Whether the first row holds column names."),
    "quoting": (bool, "--quoting/--no-quoting", "Whether double quotes enclose values."),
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
    message = re.sub(r"`columns\.(text|label|id)`", r"`--\1-column`", message)
    message = re.sub(r"`(header|quoting): true`", r"`--\1`", message)
    message = re.sub(r"`(header|quoting): false`", r"`--no-\1`", message)
    return re.sub(
        r"`(format|encoding|delimiter|header|quoting|skip_lines|sheet):?( [^`]+)?`",
        lambda match: f"`--{match[1].replace('_', '-').replace('format', 'input-format')}{match[2] or ''}`",
        message,
    )


def _reading(flags: dict[str, Any]) -> Any:
    from pydantic import ValidationError

    from sarto.configs.schema.reading import Reading

    given = {role: flags.pop(f"{role}_column", None) for role in ("text", "label", "id")}
    columns = {role: int(name) if name.isdecimal() else name for role, name in given.items() if name}
    try:
        return Reading(columns=columns, format=flags.pop("input_format", None), **flags)
    except ValidationError as error:
        first = error.errors()[0]
        setting = ".".join(map(str, first["loc"][:2]))
        raise InputError(f"`{setting}`: {first['msg'].removeprefix('Value error, ')}.") from None
