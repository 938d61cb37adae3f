"""A model's answers for rows of input, as plain records and as lines of JSON."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from sarto.jobs.models.folder import Predictor

# JSON leaves these as they are, but terminals obey them and some readers end a line at them.
_UNSAFE = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def answer(predictor: Predictor, inputs: Sequence[Any], probabilities: bool = False) -> list[Any]:
    """What `sarto predict` prints for each text. A tagger takes lists of words as well."""
    return list(predictor.info.kind.answer(predictor, inputs, probabilities)) if inputs else []


def json_line(row: Mapping[str, object], indent: int | None = None) -> str:
    """JSON that people can read in any script, and that is safe to print."""
    text = json.dumps(row, ensure_ascii=False, indent=indent)
    return _UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", text) + "\n"
