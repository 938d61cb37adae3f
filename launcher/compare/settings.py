"""The settings in which recipes differ."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from sarto.jobs.reporting.table import NOTHING


def differences(recipes: Sequence[Mapping[str, Any]], prefix: str = "") -> Iterator[tuple[str, list[Any]]]:
    """Each dotted key with every recipe's value. A section that only some have is True in those."""
    for key in dict.fromkeys(key for recipe in recipes for key in recipe):
        values = [recipe.get(key) for recipe in recipes]
        if all(value == values[0] for value in values):
            continue
        sections = [value for value in values if value is not None]
        if not all(isinstance(section, Mapping) for section in sections):
            yield prefix + key, values
            continue
        if None in values:
            yield prefix + key, [None if value is None else True for value in values]
        for inner, found in differences(sections, f"{prefix}{key}."):
            given = iter(found)
            yield inner, [None if value is None else next(given) for value in values]


def short_names(keys: Sequence[str]) -> dict[str, str]:
    """The last two parts of each key, or as many more as tell it from the others."""

    def shortest(key: str) -> str:
        parts = key.split(".")
        ends = (".".join(parts[-count:]) for count in range(2, len(parts)))
        return next((end for end in ends if sum(f".{k}".endswith(f".{end}") for k in keys) == 1), key)

    return {key: shortest(key) for key in keys}


def written(value: object) -> str:
    """Much as a recipe has it, with every digit."""
    if value is None:
        return NOTHING
    if isinstance(value, Mapping):
        return f"{{{', '.join(f'{k}: {written(v)}' for k, v in value.items() if v is not None)}}}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(written, value))}]"
    return value if isinstance(value, str) else json.dumps(value)
