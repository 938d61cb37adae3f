"""Durations, sizes and numbers as text. Apart from the schema, so that `status` need not import that."""

import re
from typing import Any

_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_MEBIBYTES = {"k": 1 / 1024, "m": 1, "g": 1024, "t": 1024**2}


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


def format_number(value: float, spec: str) -> str:
    """As `format`, but 140 to two digits is not 1.4e+02. Only a number too long to read has that exponent."""
    text = format(value, spec)
    return f"{value:.0f}" if "e+" in text and abs(value) < 1e9 else text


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
