"""Many seeds or folds of one thing as one row."""

import re
from collections.abc import Callable, Hashable, Sequence
from typing import TypeVar

from more_itertools import consecutive_groups

T = TypeVar("T")

_FEWEST = 4
_MOST_RANGES = 6
_NUMBER = re.compile(r"(?<=[-/])(seed|fold)(\d+)(?=$|[-/])")


def fold(items: Sequence[T], name: Callable[[T], str], look: Callable[[T], Hashable]) -> list[list[T]]:
    """Rows in order. Items that look alike and differ only in seed or fold share a row, if they are many."""
    keys = [(_NUMBER.sub(r"\1*", name(item)), look(item)) for item in items]
    alike: dict[Hashable, list[T]] = {}
    for key, item in zip(keys, items, strict=True):
        alike.setdefault(key, []).append(item)
    return [
        alike[key] if len(alike[key]) >= _FEWEST else [item]
        for key, item in zip(keys, items, strict=True)
        if len(alike[key]) < _FEWEST or alike[key][0] is item
    ]


def folded_name(names: Sequence[str]) -> str:
    """Such as `script/probe/seed*`."""
    varied = _varied(names)
    return _NUMBER.sub(lambda found: f"{found[1]}*" if found[1] in varied else found[0], names[0])


def describe_folded(names: Sequence[str]) -> str:
    """Such as `480 seeds (1-479, 500)`, and nothing for one name."""
    varied = _varied(names)
    if len(varied) != 1:
        return f"{len(names)} stages" * (len(names) > 1)
    [(word, numbers)] = varied.items()
    runs = [list(run) for run in consecutive_groups(sorted(numbers))]
    ranges = [f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs]
    shown = ranges[:_MOST_RANGES] + ["..."] * (len(ranges) > _MOST_RANGES)
    return f"{len(names)} {word}s ({', '.join(shown)})"


def _varied(names: Sequence[str]) -> dict[str, set[int]]:
    numbers: dict[str, set[int]] = {}
    for name in names:
        for word, number in dict(_NUMBER.findall(name)).items():
            numbers.setdefault(word, set()).add(int(number))
    return {word: own for word, own in numbers.items() if len(own) > 1}
