"""Labelled rows, and signs that their labels are not what their author meant."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

from sarto.configs.errors import InputError
from sarto.corpus.readers.findings import shown


class TextPair(NamedTuple):
    """What a model takes where a row has two texts."""

    text: str
    text_pair: str


class InputForm(TypedDict, total=False):
    """How a tagger's rows reach it. Its models keep this, so that they predict as they were trained."""

    context: int
    """How many sentences on each side it reads as well."""
    whole_texts: bool
    """Whether it learnt from whole texts, and not from sentences."""


class Item(NamedTuple):
    """A row of a user's file, for any kind of task."""

    text: str
    input: Any
    """What a model takes."""
    gold: Any
    """The right answer, or None."""
    labels: Sequence[str]
    """Those that the right answer has."""
    id: str | None
    line: int
    group: str | None = None
    """Rows of one group are never split between train and dev, or between folds."""

    @property
    def texts(self) -> tuple[str, ...]:
        return self.input if isinstance(self.input, TextPair) else (self.text,)

    @property
    def key(self) -> tuple[str, ...]:
        """Rows with the same key are copies."""
        return tuple(text.strip() for text in self.texts)


def count_labels(items: Sequence[Item]) -> Counter[str]:
    return Counter(label for item in items for label in item.labels)


def rarest(rows: Sequence[Sequence[str]]) -> list[str]:
    """Of each row's labels, the one that occurs least often in all. It is empty for a row that has none."""
    frequency = Counter(label for labels in rows for label in labels)
    return [min(labels, key=lambda label: (frequency[label], label), default="") for labels in rows]


def look_alikes(labels: Mapping[str, int]) -> list[str]:
    """A warning for each set of labels that differ only by case, spaces, a full stop or a number's `.0`."""
    groups = defaultdict(list)
    for label in sorted(labels):
        key = "".join(unicodedata.normalize("NFKC", label).casefold().split()).removesuffix(".")
        groups[re.sub(r"^(-?\d+)[.,]0+$", r"\1", key)].append(f"{shown(label)} ({labels[label]:,})")
    return [
        f"The labels {' and '.join(group)} differ only by case, spaces or notation, and count as different. "
        "If they mean the same, use one spelling."
        for group in groups.values()
        if len(group) > 1
    ]


def singletons(path: Path | str, labels: Mapping[str, int]) -> list[str]:
    """A warning of labels that occur once, as those of a typing slip or a row of totals do."""
    once = [label for label, count in labels.items() if count == 1]
    if not once:
        return []
    return [f"{path}: only one example each of {listed(once)}. Look for a typo, or a row that is not data."]


def label_warnings(splits: Mapping[str, Sequence[Item]], paths: Mapping[str, str]) -> list[str]:
    """What to tell the user. A split that shares no label with train is refused: every score would be 0."""
    counts = {split: count_labels(items) for split, items in splits.items()}
    train = counts["train"]
    warnings = look_alikes(sum(counts.values(), Counter())) + singletons(paths["train"], train)
    for split, items in splits.items():
        if not (unknown := [label for label in counts[split] if label not in train]):
            continue
        line = next(item.line for item in items if unknown[0] in item.labels)
        if len(unknown) == len(counts[split]):
            raise InputError(
                f"{paths[split]} line {line}: none of its labels ({listed(unknown)}) is in train "
                f"({listed(list(train))}). Use the same spelling, or check `columns`."
            )
        warnings.append(
            f"{paths[split]} line {line}: train lacks {listed(unknown)}, so no model can get these "
            f"{sum(counts[split][label] for label in unknown):,} {split} examples right."
        )
    return warnings


def listed(labels: list[str]) -> str:
    more = f" and {len(labels) - 5:,} more" if len(labels) > 5 else ""
    return ", ".join(shown(label) for label in labels[:5]) + more
