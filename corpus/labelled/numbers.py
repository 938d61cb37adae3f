"""Numbers as they are written in any country: 1234.5, 1,234.5, 1234,5, 1.234,5 or 1 234,5."""

import re
from collections.abc import Collection, Iterable
from typing import Any

from sarto.configs.errors import InputError
from sarto.corpus.readers.findings import shown
from sarto.corpus.readers.table import cell_text

_LARGEST = 1e18  # Its square still fits the float32 that models compute in.
_FORMS = {
    name: re.compile(
        rf"([-+]?)([0-9]*|[1-9][0-9]{{0,2}}([{other}\s'’])[0-9]{{3}}(?:\3[0-9]{{3}})*)"
        rf"(?:[{mark}]([0-9]*))?([eE][-+]?[0-9]+)?"
    )
    for name, mark, other in (("point", ".", ","), ("comma", ",", "."))
}


def decimal_marks(cells: Iterable[Any]) -> set[str]:
    """Those that some cell can only be read with. `1,250` shows neither."""
    each = (_readings(cell) for cell in cells if isinstance(cell, str))
    return {mark for readings in each if len(readings) == 1 for mark in readings}


def is_ambiguous(cell: Any) -> bool:
    return isinstance(cell, str) and len(set(_readings(cell).values())) > 1


def to_number(cell: Any, marks: Collection[str], place: str) -> float | None:
    """None for an empty cell. `marks` are the file's decimal marks, as far as they are known."""
    text = cell_text(cell)
    if text is not None and not text.strip():
        return None
    readings = _readings(text or "")
    if not readings:
        raise InputError(f"{place}: {shown(cell)} is not a number. Correct it, or check `columns.label`.")
    if not is_ambiguous(cell) or (not marks and "," not in cell):
        value = readings.get("point", readings.get("comma", 0))
    elif len(marks) == 1:
        value = readings[next(iter(marks))]
    else:
        low, high = sorted(readings.values(), key=abs)
        raise InputError(
            f"{place}: {shown(cell)} can be {low:g} or {high:g}. Set `decimal: comma` or `decimal: point`."
        )
    if abs(value) > _LARGEST:
        raise InputError(f"{place}: {shown(cell)} is too large to learn. Use a larger unit, or logarithms.")
    return value


def look_like_scores(labels: Collection[str]) -> bool:
    """Whether these single labels are several numbers, and not all whole."""
    each = [_readings(label) for label in labels]
    whole = (any(value.is_integer() for value in readings.values()) for readings in each)
    return len(each) > 2 and all(each) and not all(whole)


def _readings(text: str) -> dict[str, float]:
    """The value under each decimal mark that the text fits."""
    found, text = {}, text.strip().replace("\N{MINUS SIGN}", "-")
    for name, form in _FORMS.items():
        if (match := form.fullmatch(text)) and (match[2] or match[4]):
            sign, whole, _, fraction, exponent = match.groups("")
            found[name] = float(f"{sign}{re.sub('[^0-9]', '', whole)}.{fraction}{exponent}")
    return found
