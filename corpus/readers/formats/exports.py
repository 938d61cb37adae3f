"""Classes in the JSON that Label Studio and Prodigy export."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from statistics import mode
from typing import Any

from more_itertools import always_iterable

from sarto.corpus.readers.columns import ROW_NAMES, plain_name, values_of
from sarto.corpus.readers.findings import Notes
from sarto.corpus.readers.table import FileTable

Fields = dict[str, Any]
_CHOICES = "choices."
_ONLY_ANSWER = "choices"


def with_choices(record: Fields) -> tuple[Fields, bool]:
    """Add `choices.NAME` for each of Label Studio's questions, and say whether its annotators disagree."""
    answers = defaultdict(list)
    for annotation in reversed(_annotations(record) or []):
        for result in annotation["result"]:
            if (answer := _answer(result)) is not None:
                answers[f"{_CHOICES}{result.get('from_name', '')}"].append(tuple(sorted(map(str, answer))))
    if not answers:
        return record, False
    chosen = {name: list(mode(given)) for name, given in answers.items()}
    if len(chosen) == 1:
        [chosen[_ONLY_ANSWER]] = chosen.values()
    return chosen | record, any(len(set(given)) > 1 for given in answers.values())


def _answer(result: Any) -> list[Any] | None:
    match result:
        case {"value": {"start": _}}:  # It is about a part of the text.
            return None
        case {"value": {"choices": list(choices)}}:
            return choices
        case {"value": {"taxonomy": list(paths)}}:
            return ["/".join(map(str, always_iterable(path))) for path in paths]
        case {"value": {"rating": number} | {"number": number}} if number is not None:
            return [number]
    return None


def is_unanswered(record: Fields, read: Collection[str]) -> bool:
    """Whether the labels in the fields that are `read` were skipped or rejected."""
    if record.get("answer") in ("reject", "ignore"):
        return "answer" not in read and ("label" in read or "accept" in read)
    return _annotations(record) == [] and any(name.startswith(_ONLY_ANSWER) for name in read)


def with_roles(table: FileTable, notes: Notes) -> FileTable:
    """Say where the tool keeps the text and the label, and which fields are only its own."""
    names = table.names or []
    data = [index for index, name in enumerate(names) if name.startswith("data.")]
    if data and "text" not in names and ("annotations" in names or "completions" in names):
        texts = [i for i in data if names[i] == "data.text"] or [
            i for i in data if plain_name(names[i].removeprefix("data.")) in ROW_NAMES["text"]
        ]
        labels = [index for index, name in enumerate(names) if name.startswith(_CHOICES)]
        if _ONLY_ANSWER in names and _are_one_question(table, labels):
            notes.warn(
                table.path, "each row answers only one question, so they are read as one renamed question."
            )
            labels = [names.index(_ONLY_ANSWER)]
        found = {"text": texts or data, "label": labels}
        own = frozenset(range(len(names))).difference(data, labels)
        return replace(table, roles={role: at for role, at in found.items() if len(at) == 1}, bookkeeping=own)
    if "answer" in names and ("accept" in names or "_input_hash" in names):
        own = frozenset(
            i for i, name in enumerate(names) if name.startswith(("_", "answer", "options", "config."))
        )
        roles = {"label": [names.index("accept")]} if "accept" in names and "label" not in names else {}
        return replace(table, roles=roles, bookkeeping=own)
    return table


def _are_one_question(table: FileTable, questions: list[int]) -> bool:
    """Whether no task answers two of them, and all have an answer in common."""
    columns = [values_of(table, index) for index in questions]
    apart = all(sum(map(bool, row)) <= 1 for row in zip(*columns, strict=True))
    return len(columns) > 1 and apart and any(set.intersection(*map(set, columns)))


def _annotations(record: Fields) -> list[Fields] | None:
    """The ground truth, or else those that were not cancelled. None if this is no task of Label Studio's."""
    given = record.get("annotations", record.get("completions"))
    if not isinstance(given, list):
        return None
    whole = (one for one in given if isinstance(one, dict) and isinstance(one.get("result"), list))
    done = [one for one in whole if not one.get("was_cancelled")]
    return [one for one in done if one.get("ground_truth")] or done
