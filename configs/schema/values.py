"""Kinds of value that settings take: names, paths, durations and sizes."""

import os
import re
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, PlainSerializer, SerializationInfo, WithJsonSchema

from sarto.configs.units import format_duration, format_memory, parse_duration, parse_memory

Precision = Literal["auto", "fp32", "bf16", "fp16"]

PRESETS = Path(__file__).resolve().parents[1] / "presets"
FOR_LOADING = "for loading"
"""The context in which to dump settings as a file that Sarto can load."""


def check_name(name: str) -> str:
    """Names become folders, Slurm job names and parts of dotted keys, so they are kept plain."""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}", name):
        raise ValueError(
            f"{name!r} cannot be a name. Use up to 64 letters, digits, '-' and '_', starting with a letter "
            "or digit"
        )
    return name


class Text(str):
    """Text as the user wrote it, with the folder that a path in it is relative to."""

    folder: Path


class Number(float):
    """A number that remembers its spelling, for settings that take text: `1.10` is not `1.1`."""

    spelling: str


def _as_text(value: Any) -> Any:
    return str(value).lower() if isinstance(value, bool) else getattr(value, "spelling", value)


def check_line(text: str) -> str:
    if not text.isprintable():
        raise ValueError(f"{text!r} holds a line break or another control character. Remove it")
    return text


def expand_path(text: str) -> str:
    """Replace `~`, `$NAME` and `${NAME}`. Nothing is run, and `$$` stands for a dollar sign."""
    known = {**os.environ, "SARTO_PRESETS": str(PRESETS)}

    def variable(match: re.Match[str]) -> str:
        name = match[1] or match[2]
        if name and name not in known:
            raise ValueError(f"the variable {name} in {text!r} is not set. Set it, or write $$ for a plain $")
        return known[name] if name else "$"

    return os.path.expanduser(re.sub(r"\$\$|\$([A-Za-z_]\w*)|\$\{(\w+)\}", variable, text))  # noqa: PTH111


def locate(value: Any) -> Any:
    """Make a path that the user wrote absolute. Any other was resolved before, and stays as it is."""
    if isinstance(value, int | float):
        raise ValueError(f"this path reads as a number. Write ./{_as_text(value)}")
    if not isinstance(value, Text):
        return value
    if not value:
        raise ValueError("the path is empty")
    return os.path.normpath(value.folder / expand_path(value))


def _write_location(path: str, info: SerializationInfo) -> str:
    """A file that will be loaded again needs its dollar signs kept from a second expansion."""
    return path.replace("$", "$$") if info.context == FOR_LOADING else path


_TEXT_OR_NUMBER = WithJsonSchema({"type": ["string", "integer"]})

OneOrMore = BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])
"""Lets a list of one be written as its item: `Annotated[tuple[int, ...], OneOrMore]`."""

Name = Annotated[str, AfterValidator(check_name)]
Line = Annotated[str, BeforeValidator(_as_text), AfterValidator(check_line)]
Location = Annotated[str, BeforeValidator(locate), PlainSerializer(_write_location)]
"""A path or glob, absolute once loaded."""
Duration = Annotated[int, BeforeValidator(parse_duration), PlainSerializer(format_duration), _TEXT_OR_NUMBER]
"""Seconds."""
Memory = Annotated[int, BeforeValidator(parse_memory), PlainSerializer(format_memory), _TEXT_OR_NUMBER]
"""Mebibytes; 0 is all of a node's memory."""
