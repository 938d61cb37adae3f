"""Rows and answers as lines of JSON."""

import json
import re
from collections.abc import Mapping

# JSON leaves these as they are, but terminals obey them and some readers end a line at them.
_UNSAFE = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def json_line(row: Mapping[str, object], indent: int | None = None) -> str:
    """JSON that people can read in any script, and that is safe to print."""
    text = json.dumps(row, ensure_ascii=False, indent=indent)
    return _UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", text) + "\n"
