"""Lists that a program printed into a table's cell."""

import ast
import json
import re
import warnings
from contextlib import suppress
from typing import Any

_ITEM = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|-?[0-9]++(?:\.[0-9]*+)?"""
_FLAT = re.compile(rf"\[\s*+(?:(?:{_ITEM})[\s,]*+)*+\]")


def listed_in(cell: Any) -> list[Any] | None:
    """The list that a cell is, or holds as JSON, Python or NumPy print it. Its items can be of any kind."""
    if not isinstance(cell, str):
        return cell if isinstance(cell, list) else None
    if (text := cell.strip())[:1] + text[-1:] != "[]":
        return None
    with suppress(ValueError, RecursionError):
        return _encodable(json.loads(text))
    if _FLAT.fullmatch(text):  # NumPy writes no commas, and Python would then join its strings.
        text = f"[{','.join(re.findall(_ITEM, text))}]"
    faults = (ValueError, SyntaxError, TypeError, RecursionError, MemoryError)
    with suppress(*faults), warnings.catch_warnings(action="ignore"):  # They are about unknown escapes.
        if isinstance(found := ast.literal_eval(text), list):
            return _encodable(found)
    return None


def _encodable(items: list[Any]) -> list[Any]:
    """An escape can spell half of an emoji."""
    return [item.encode(errors="replace").decode() if isinstance(item, str) else item for item in items]
