"""Users' text as lines of CSV and JSON that are safe to open. A spreadsheet would run a formula."""

import csv
import io
import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r]")
_SIGNED_NUMBER = re.compile(r"[+-][0-9]+(\.[0-9]+)?")
_CONTROL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ud800-\udfff]")
_SURROGATE = re.compile("[\ud800-\udfff]")
# JSON leaves these as they are, but terminals obey them and some readers end a line at them.
_UNSAFE_IN_JSON = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def without_surrogates(value: Any) -> Any:
    """Python and JSON can spell half of an emoji, and UTF-8 cannot. It becomes U+FFFD, at any depth."""
    if isinstance(value, list):
        return list(map(without_surrogates, value))
    if isinstance(value, dict):
        return {without_surrogates(name): without_surrogates(inner) for name, inner in value.items()}
    if isinstance(value, str) and not value.isascii():
        try:
            value.encode()
        except UnicodeEncodeError:
            return _SURROGATE.sub("\ufffd", value)
    return value


def safe_cell(value: object) -> str:
    """A cell's content. Text that would be run gets a leading apostrophe, and control codes are spelt out."""
    if not isinstance(value, str):
        return "" if value is None else str(value)
    text = _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), value)
    return f"'{text}" if _FORMULA.match(text) and not _SIGNED_NUMBER.fullmatch(text) else text


def csv_line(cells: Iterable[object], delimiter: str = ",") -> str:
    """One row of safe cells, quoted where needed, with its line end."""
    line = io.StringIO()
    csv.writer(line, delimiter=delimiter).writerow(map(safe_cell, cells))
    # The writer quotes a cell that holds a carriage return only while that is part of its line end.
    return line.getvalue().removesuffix("\r\n") + "\n"


def json_line(row: Mapping[str, object], indent: int | None = None) -> str:
    """JSON that people can read in any script, and that is safe to print."""
    text = json.dumps(row, ensure_ascii=False, indent=indent)
    return _UNSAFE_IN_JSON.sub(lambda match: f"\\u{ord(match[0]):04x}", text) + "\n"
