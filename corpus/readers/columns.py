"""Which column is the text, which the label and which the id."""

import re
from collections import Counter
from collections.abc import Sequence
from statistics import fmean

from sarto.configs.errors import InputError, suggest
from sarto.configs.schema.reading import Columns
from sarto.corpus.readers.findings import Notes, shown
from sarto.corpus.readers.table import FileTable

Names = dict[str, tuple[str, ...]]
"""The headers that are recognised for each role. The first wins over the others."""

_ROLES = ("text", "label", "id")
_IDS = ("id", "idx", "uid", "guid", "uuid")
ROW_NAMES: Names = {
    "text": (
        *("text", "texts", "sentence", "content", "body", "comment", "comments", "comment_text", "review"),
        *("review_text", "tweet", "tweet_text", "message", "document", "testo", "frase", "texte", "texto"),
    ),
    "label": (
        *("label", "labels", "class", "category", "target", "sentiment", "tag", "etichetta", "classe"),
        "categoria",
    ),
    "id": _IDS,
}
TAGGED_NAMES: Names = {
    "text": ("tokens", "token", "words", "word"),
    "label": ("ner_tags", "tags", "labels", "ner", "tag", "label", "ner_tag"),
    "id": _IDS,
}


class MissingColumn(InputError):
    """A setting names a column that this file lacks."""

    def __init__(self, message: str, role: str = "") -> None:
        super().__init__(message)
        self.role = role


def plain_name(name: object) -> str:
    return re.sub(r"[\s_-]+", "_", str(name).strip().casefold())


def names_for(role: str, columns: Columns, known: Names = ROW_NAMES) -> set[str]:
    """The headers that would be taken for this role's."""
    given = getattr(columns, role)
    return {*known[role], *([plain_name(given)] if isinstance(given, str) else [])}


def is_number(value: str) -> bool:
    return re.fullmatch(r"[-+]?\d+([.,]\d+)?", value.strip()) is not None


def repeats(values: Sequence[str]) -> bool:
    """Whether most values occur more than once, as labels do and texts do not."""
    counts = Counter(value.strip() for value in values if value.strip())
    return 2 * sum(count for count in counts.values() if count > 1) > len(values)


def are_ids(values: Sequence[str]) -> bool:
    """Whether the values are all different, and each is one word with a digit in it."""
    return len(set(values)) == len(values) and all(
        len(value.split()) == 1 and value.isascii() and re.search(r"\d", value) for value in values
    )


def choose_columns(
    table: FileTable, columns: Columns, labelled: bool | None, notes: Notes, known: Names = ROW_NAMES
) -> dict[str, int]:
    """The text's column, then the label's and the id's if there are any, counted from 0.

    Settings first, then headers, then what the values look like. Where these leave doubt, it refuses.
    """
    found: dict[str, int] = {}
    for role in _ROLES:
        if (given := getattr(columns, role)) is not None:
            try:
                found[role] = _find(table, role, given)
            except MissingColumn:
                if role != "label" or labelled:
                    raise
    if len(set(found.values())) < len(found):
        raise InputError(
            f"{table.path}: `columns` gives one column two roles. Name a different one for each."
        )
    if columns.label is not None and "label" not in found:
        labelled = False
    if table.names is None:
        _by_values(table, found, labelled)
    else:
        _by_names(table, found, labelled, known, notes)
    if labelled and "label" not in found:
        raise InputError(
            f"{table.path}: found no label column in {_describe(table)}. Add labels, or set `columns.label` "
            "or `delimiter`."
        )
    if labelled is False:
        found.pop("label", None)
    names = table.names or [""] * table.width
    chosen = {role: found[role] for role in _ROLES if role in found}
    notes.detected["columns"] = {role: names[index] or index + 1 for role, index in chosen.items()}
    return chosen


def _find(table: FileTable, role: str, given: int | str) -> int:
    names = table.names or []
    if isinstance(given, int):
        if given <= table.width:
            return given - 1
        problem = f"has no column {given}, only {table.width}. Correct `columns.{role}`."
    else:
        matches = [index for index, name in enumerate(names) if name == given] or [
            index for index, name in enumerate(names) if plain_name(name) == plain_name(given)
        ]
        if len(matches) > 1:
            raise _unclear(table, role)
        if matches:
            return matches[0]
        hint = suggest(given, names[:50]) if names else "It has no header: give the column's number."
        problem = f"has no column {shown(given)}, which `columns.{role}` names. {hint}"
    raise MissingColumn(f"{table.path} {problem}", role)


def _by_names(
    table: FileTable, found: dict[str, int], labelled: bool | None, known: Names, notes: Notes
) -> None:
    names = table.names or []
    plain = [plain_name(name) for name in names]

    def free() -> list[int]:
        # pandas writes its row numbers under an empty header.
        named = (
            i for i, name in enumerate(plain) if not re.fullmatch(r"|unnamed:.*|index|_index_level.*", name)
        )
        return [index for index in named if index not in found.values()]

    for role in _ROLES:
        if role in found:
            continue
        matches = [i for i in free() if plain[i] == known[role][0]]
        matches = matches or [i for i in free() if plain[i] in known[role]]
        if role == "id" and not matches and table.sample:
            matches = [
                i for i in free() if i == 0 and plain[i].endswith("_id") and are_ids(_values(table, i))
            ]
        if len(matches) == 1:
            found[role] = matches[0]
        elif matches and (role == "text" or (role == "label" and labelled is not False)):
            raise _unclear(table, role)
    if "text" not in found:
        if len(free()) == 1:
            found["text"] = free()[0]
        elif len(free()) == 2 and table.sample:
            found["text"] = _text_column(table, free())
        else:
            raise _unclear(table, "text")
    if "label" in found or labelled is False or not free():
        return
    if len(free()) == 1 and (labelled or (table.sample and repeats(_values(table, free()[0])))):
        found["label"] = free()[0]
        notes.warn(
            table.path,
            f"the column {shown(names[found['label']])} is taken for the label. Set `columns.label` to "
            "confirm or change that.",
        )
    elif labelled:
        raise _unclear(table, "label")
    else:
        notes.warn(table.path, "no column is known to hold labels. If one does, set `columns.label`.")


def _by_values(table: FileTable, found: dict[str, int], labelled: bool | None) -> None:
    used = [index for index in range(table.width) if any(_values(table, index))]

    def free() -> list[int]:
        return [index for index in used if index not in found.values()]

    if "text" not in found:
        found["text"] = _text_column(table, free() or [0])
    if "id" not in found:
        # A few rows may well have a different numeric label each.
        could_be_label = "label" not in found and len(free()) == 1 and len(table.sample) < 20
        for index in free():
            if could_be_label and (labelled or index > found["text"]):
                break
            if are_ids(_values(table, index)):
                found["id"] = index
                break
    if "label" in found or labelled is False or not free():
        return
    if len(free()) > 1 or (
        len(table.sample) >= 20 and len(set(_values(table, free()[0]))) == len(table.sample)
    ):
        raise _unclear(table, "label")
    found["label"] = free()[0]


def _text_column(table: FileTable, candidates: list[int]) -> int:
    """The column whose values vary the most, or failing that have clearly the most words."""
    values = {index: _values(table, index) for index in candidates}
    for unlikely in (lambda column: all(is_number(value) for value in column if value), are_ids):
        candidates = [index for index in candidates if not unlikely(values[index])] or candidates
    if len(candidates) == 1:
        return candidates[0]
    variety = {index: len(set(values[index])) for index in candidates}
    candidates = [index for index in candidates if 3 * variety[index] > 2 * max(variety.values())]
    words = {index: fmean(len(value.split()) for value in values[index]) for index in candidates}
    candidates = [index for index in candidates if 2 * words[index] > max(words.values())]
    if not candidates or (len(candidates) > 1 and (table.width > 2 or len(table.sample) >= 20)):
        raise _unclear(table, "text")
    return candidates[0]


def _values(table: FileTable, index: int) -> list[str]:
    return ["" if row[index] is None else str(row[index]).strip() for row in table.sample]


def _describe(table: FileTable) -> str:
    cells = table.names or (table.sample[0] if table.sample else [])
    listed = ", ".join(shown(cell) for cell in cells[:12]) + (", ..." if len(cells) > 12 else "")
    return f"the columns {listed}" if table.names else f"rows such as {listed}"


def _unclear(table: FileTable, role: str) -> InputError:
    return InputError(
        f"{table.path}: cannot tell which is the {role} in {_describe(table)}. Set `columns.{role}` to its "
        f"{'name or ' if table.names else ''}number."
    )
