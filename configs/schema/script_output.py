"""`{script: NAME, path: PATH}`, which stands wherever a recipe names a data file or a base encoder.

Once loaded it is text like any other location: `script:NAME/PATH`. No absolute path or hub name starts so.
"""

import posixpath
from typing import Annotated, Any, NamedTuple

from pydantic import (
    AfterValidator,
    BeforeValidator,
    PlainSerializer,
    SerializationInfo,
    WithJsonSchema,
)

from sarto.configs.schema.hub_split import HubSplit, hub_split, read_hub_split
from sarto.configs.schema.values import FOR_LOADING, Line, check_line, check_name, locate

_PREFIX = "script:"
_FORM = "{script: NAME, path: PATH}"


class ScriptOutput(NamedTuple):
    script: str
    path: str
    """Within the script's output, or empty for all of it."""


def script_output(location: str) -> ScriptOutput | None:
    script, _, path = location.removeprefix(_PREFIX).partition("/")
    return ScriptOutput(script, path) if location.startswith(_PREFIX) else None


def check_inner_path(path: str) -> str:
    """A path inside an output folder, in its shortest form."""
    inner = posixpath.normpath(check_line(path).replace("{out}", ".", path.startswith("{out}")))
    if inner.startswith("/") or inner.split("/")[0] == "..":
        raise ValueError(f"{path!r} is outside the output folder. Give a path within it, such as train.csv")
    return "" if inner == "." else inner


def _read(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    script, path = value.get("script"), "" if value.get("path") is None else value["path"]
    if value.keys() - {"script", "path"} or not all(isinstance(part, str | int) for part in (script, path)):
        raise ValueError(f"expected a path, a script's output as {_FORM}, or {{dataset: NAME, split: SPLIT}}")
    return f"{_PREFIX}{check_name(str(script))}/{check_inner_path(str(path))}".rstrip("/")


def _write(location: str, info: SerializationInfo) -> Any:
    if info.context != FOR_LOADING:
        return location
    if split := hub_split(location):
        return split.model_dump(exclude_defaults=True)
    return output._asdict() if (output := script_output(location)) else location.replace("$", "$$")


_TEXT = {"type": "string"}
_MAPPING = {"properties": {"script": _TEXT, "path": _TEXT}, "required": ["script"], "type": "object"}
_DATASET = {
    "properties": dict.fromkeys(HubSplit.model_fields, _TEXT),
    "required": ["dataset"],
    "type": "object",
}


def _text_or(*mappings: dict[str, Any]) -> WithJsonSchema:
    return WithJsonSchema({"anyOf": [_TEXT, *(one | {"additionalProperties": False} for one in mappings)]})


InnerPath = Annotated[Line, AfterValidator(check_inner_path)]
DataLocation = Annotated[
    str,
    BeforeValidator(lambda value: _read(read_hub_split(locate(value)))),
    PlainSerializer(_write),
    _text_or(_MAPPING, _DATASET),
]
"""A path or glob, absolute once loaded, or a script's output, or a data set on the hub."""
ModelLocation = Annotated[Line, BeforeValidator(_read), PlainSerializer(_write), _text_or(_MAPPING)]
"""A name or a folder, or a script's output."""
