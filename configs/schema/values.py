"""Kinds of value that settings take: names, paths, durations and sizes."""

import os
import re
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, PlainSerializer, SerializationInfo, WithJsonSchema

Precision = Literal["auto", "fp32", "bf16", "fp16"]

PRESETS = Path(__file__).resolve().parents[1] / "presets"
FOR_LOADING = "for loading"
"""The context in which to dump settings as a file that Sarto can load."""

_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_MEBIBYTES = {"k": 1 / 1024, "m": 1, "g": 1024, "t": 1024**2}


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


def parse_duration(value: Any) -> int:
    """Seconds, from `2h`, `1h30m`, `90s` or any of Slurm's forms. As in Slurm, a bare number is minutes."""
    text = str(value).strip().lower()
    if re.fullmatch(r"(\d+(\.\d+)?\s*(d|h|min|m|s)\s*)+", text):
        seconds = sum(float(n) * _SECONDS[unit] for n, unit in re.findall(r"([\d.]+)\s*([dhms])", text))
    elif match := re.fullmatch(r"(?:(\d+)-)?(\d+(?::\d+){0,2})", text):
        parts = [int(part) for part in match[2].split(":")]
        units = "hms" if match[1] or len(parts) == 3 else "ms"
        seconds = int(match[1] or 0) * 86400 + sum(
            n * _SECONDS[u] for n, u in zip(parts, units, strict=False)
        )
    else:
        raise ValueError(f"{value!r} is not a duration. Write it as 90s, 30m, 2h, 24:00:00 or 1-00:00:00")
    if seconds < 1:
        raise ValueError("a duration must be at least one second")
    return round(seconds)


def format_duration(seconds: float) -> str:
    """The inverse of `parse_duration`, such as `1h30m`."""
    left, text = round(seconds), ""
    for unit, size in _SECONDS.items():
        count, left = divmod(left, size)
        text += f"{count}{unit}" if count else ""
    return text or "0s"


def format_roughly(seconds: float) -> str:
    """A duration in its two largest units."""
    step = 3600 if seconds >= 86400 else 60 if seconds >= 3600 else 1
    return format_duration(max(0, round(seconds / step)) * step)


def format_bytes(count: float) -> str:
    power = max(0, min(4, (len(str(int(count))) - 1) // 3))
    return f"{count / 1000**power:.3g} {('bytes', 'kB', 'MB', 'GB', 'TB')[power]}".replace("1e+03", "1000")


def parse_memory(value: Any) -> int:
    """Mebibytes, from `64G`, `64GB` or `1.5TiB`. Slurm counts all of these in powers of two."""
    if str(value).strip().lower() in ("0", "all"):
        return 0
    match = re.fullmatch(r"(\d+(?:\.\d+)?)\s*([kmgt])(?:i?b)?", str(value).strip().lower())
    if not match:
        raise ValueError(f"{value!r} is not an amount of memory. Give its unit, as in 64G or 500M")
    return max(1, round(float(match[1]) * _MEBIBYTES[match[2]]))


def format_memory(mebibytes: int) -> str:
    if mebibytes == 0:
        return "0"
    return f"{mebibytes // 1024}G" if mebibytes % 1024 == 0 else f"{mebibytes}M"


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
