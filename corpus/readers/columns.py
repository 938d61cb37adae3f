"""Which column holds what, and which columns are left out."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from statistics import fmean

from sarto.configs.errors import InputError, suggest
from sarto.configs.schema.reading import Column, Columns
from sarto.corpus.readers.findings import Notes, shown
from sarto.corpus.readers.table import Chosen, FileTable

Names = dict[str, tuple[str, ...]]
"""The headers that are recognised for each role. The first wins over the others."""

_IDS = ("id", "idx", "uid", "guid", "uuid")
_ROW_NUMBERS = re.compile(r"|unnamed:.*|index|_index_level.*")
"""The headers under which pandas writes them."""
PAIRS = {
    **{f"{stem}{a}": f"{stem}{b}" for stem in ("sentence", "text", "question") for a, b in ("12", "ab")},
    **{f"{stem}_{a}": f"{stem}_{b}" for stem in ("sentence", "text", "question") for a, b in ("12", "ab")},
    "premise": "hypothesis",
}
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
TOKEN_NAMES: Names = TAGGED_NAMES | {
    "sentence": (
        *("sentence_id", "sentence_#", "sentence#", "sent_id", "sentence_idx", "sentence_index"),
        *("sentence_no", "sentence_number", "sentence"),
    )
}
"""For a table with one token in each row."""


class MissingColumn(InputError):
    """A setting names a column that this file lacks."""

    def __init__(self, message: str, role: str = "") -> None:
        super().__init__(message)
        self.role = role


def plain_name(name: object) -> str:
    return re.sub(r"[\s_-]+", "_", str(name).strip().casefold())


def names_for(role: str, columns: Columns, known: Names = ROW_NAMES) -> set[str]:
    """The headers that would be taken for this role's."""
    return {*known[role], *(plain_name(given) for given in columns.given(role) if isinstance(given, str))}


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


def given_columns(table: FileTable, columns: Columns, labelled: bool | None, known: Names) -> Chosen:
    """Those that the settings name. A file that need not be labelled may lack the label and the group."""
    found: Chosen = {}
    for role in Columns.model_fields:
        try:
            if indices := [index for given in columns.given(role) for index in _find(table, role, given)]:
                found[role] = indices
        except MissingColumn:
            if labelled or role not in ("label", "group"):
                raise
    own = [index for role in ("text", "text_pair", "label", "id") for index in found.get(role, ())]
    if len(set(own)) < len(own):
        raise InputError(
            f"{table.path}: `columns` gives one column two roles. Name a different one for each."
        )
    if known is not ROW_NAMES and any(indices[1:] for indices in found.values()):
        raise InputError(f"{table.path}: tokens and tags take one column each. Correct `columns`.")
    return found


def choose_columns(
    table: FileTable, columns: Columns, labelled: bool | None, notes: Notes, known: Names = ROW_NAMES
) -> Chosen:
    """Settings first, then the format, the headers and the values. Where these leave doubt, it refuses."""
    found = given_columns(table, columns, labelled, known)
    if columns.label is not None and "label" not in found:
        labelled = False
    found = {role: indices for role, indices in table.roles.items() if _free(found, indices)} | found
    if table.names is None:
        _by_values(table, found, labelled)
    else:
        _by_names(table, found, labelled, known, notes)
    if labelled and "label" not in found:
        raise InputError(
            f"{table.path}: found no label column in {_describe(table)}. Set `columns.label` or `delimiter`, "
            "`format: label_first` if each line starts with its label, or `label_file` if they are elsewhere."
        )
    if labelled is False:
        found.pop("label", None)
    chosen = {role: found[role] for role in Columns.model_fields if role in found}
    note_chosen(table, chosen, notes)
    return chosen


def note_chosen(table: FileTable, chosen: Chosen, notes: Notes) -> None:
    named = {role: [table.name(index) for index in indices] for role, indices in chosen.items()}
    notes.detected["columns"] = {role: names if names[1:] else names[0] for role, names in named.items()}


def note_left_out(
    table: FileTable, chosen: Chosen, columns: Columns, labelled: bool | None, notes: Notes, hint: str = ""
) -> None:
    """List every column that is not read. Unless the user chose the text, warn of those that may matter."""
    unused = _free(chosen, range(table.width))
    if unused := [
        i for i in unused if not table.sample or isinstance(table.name(i), str) or any(values_of(table, i))
    ]:
        notes.detected["left_out"] = [table.name(index) for index in unused]

    def may_matter(index: int) -> bool:
        values = values_of(table, index)
        if index in table.bookkeeping:
            return False
        if labelled is False:
            words = sum(len(row[index].split()) for row in table.sample if isinstance(row[index], str))
            return words > 3 * len(values) and not repeats(values)
        if table.names and _ROW_NUMBERS.fullmatch(plain_name(table.names[index])):
            return not all(is_number(value) for value in values if value)
        return len(set(values)) > 1 or len(values) < 2

    if columns.text is None and (names := [table.name(index) for index in unused if may_matter(index)]):
        listed = _first_few([shown(name) if isinstance(name, str) else str(name) for name in names])
        subject = f"the columns {listed} are" if names[1:] else f"the column {listed} is"
        notes.warn(table.path, f"{subject} left out. {hint}Set `columns.text` to confirm the choice.")


def _free(found: Chosen, among: Iterable[int]) -> list[int]:
    taken = {index for indices in found.values() for index in indices}
    return [index for index in among if index not in taken]


def _find(table: FileTable, role: str, given: Column) -> list[int]:
    names = table.names or []
    if isinstance(given, int):
        if given <= table.width:
            return [given - 1]
        problem = f"has no column {given}, only {table.width}. Correct `columns.{role}`."
    else:
        matches = [index for index, name in enumerate(names) if name == given] or [
            index for index, name in enumerate(names) if plain_name(name) == plain_name(given)
        ]
        if len(matches) > 1:
            raise _unclear(table, role)
        if matches:
            return matches
        if role in ("text", "label") and "," in given and all(parts := given.split(",")):
            columns = (int(part) if re.fullmatch(r" ?[1-9][0-9]{0,5}", part) else part for part in parts)
            return [index for column in columns for index in _find(table, role, column)]
        hint = suggest(given, names[:50]) if names else "It has no header: give the column's number."
        problem = f"has no column {shown(given)}, which `columns.{role}` names. {hint}"
    raise MissingColumn(f"{table.path} {problem}", role)


def _by_names(table: FileTable, found: Chosen, labelled: bool | None, known: Names, notes: Notes) -> None:
    plain = [plain_name(name) for name in table.names or []]
    may_be_pair = known is ROW_NAMES and not {"text", "text_pair"} & found.keys()

    def free() -> list[int]:
        return _free(found, (i for i, name in enumerate(plain) if not _ROW_NUMBERS.fullmatch(name)))

    def called(*names: str) -> list[int]:
        return [index for index in free() if plain[index] in names]

    for role, names in known.items():
        if role in found:
            continue
        matches = called(names[0]) or called(*names)
        if role == "id" and not matches and table.sample:
            matches = [
                i for i in free() if i == 0 and plain[i].endswith("_id") and are_ids(values_of(table, i))
            ]
        if len(matches) == 1:
            found[role] = matches
        elif matches and (role == "text" or (role == "label" and labelled is not False)):
            raise _unclear(table, role)
    if may_be_pair:
        pairs = [(called(a), called(b)) for a, b in PAIRS.items() if len(called(a, b)) == 2 and called(a)]
        if second := called("text_pair"):
            found["text_pair"] = second[:1]
        elif "text" not in found and len(pairs) == 1:
            found["text"], found["text_pair"] = pairs[0]
    if "text" not in found:
        if len(free()) == 1:
            found["text"] = free()
            _note_if_wordless(table, found["text"][0], notes)
        elif len(free()) == 2 and table.sample:
            found["text"] = [_text_column(table, free())]
        else:
            raise _unclear(table, "text")
    if "label" in found or labelled is False or not free():
        return
    if len(free()) == 1 and (labelled or (table.sample and repeats(values_of(table, free()[0])))):
        found["label"] = free()
        notes.warn(
            table.path,
            f"the column {shown(table.name(found['label'][0]))} is used as the label. Set `columns.label` "
            "to confirm or change that.",
        )
    elif labelled:
        raise _unclear(table, "label")
    else:
        notes.warn(table.path, "no label column was found. If there is one, set `columns.label`.")


def _note_if_wordless(table: FileTable, text: int, notes: Notes) -> None:
    """The only column left may be one of dates or amounts, where the text's is missing."""
    values = "".join(values_of(table, text))
    if any(map(str.isdigit, values)) and not any(map(str.isalpha, values)):
        message = f"the column {shown(table.name(text))} is used as the text, but has no words."
        notes.warn(table.path, f"{message} Set `columns.text` to confirm or change that.")


def _by_values(table: FileTable, found: Chosen, labelled: bool | None) -> None:
    used = [index for index in range(table.width) if any(values_of(table, index))]

    def free() -> list[int]:
        return _free(found, used)

    def distinct(index: int) -> bool:
        return len(set(values_of(table, index))) == len(table.sample) >= 20 and not scores(index)

    def scores(index: int) -> bool:
        values = values_of(table, index)
        return all(map(is_number, values)) and not all(value.lstrip("-+").isdigit() for value in values)

    if "text" not in found:
        found["text"] = [_text_column(table, free() or [0])]
    if "id" not in found:
        # Scores, and the numeric labels of a few rows, may well be all different.
        could_be_label = "label" not in found and len(free()) == 1
        for index in free():
            if (
                could_be_label
                and (len(table.sample) < 20 or scores(index))
                and (labelled or index > found["text"][0])
            ):
                break
            if are_ids(values_of(table, index)):
                found["id"] = [index]
                break
    if "label" in found or labelled is False or not free():
        return
    keys = [i for i in free() if distinct(i) and all(value.isalnum() for value in values_of(table, i))]
    if "id" not in found and len(free()) == 2 and len(keys) == 1:
        found["id"] = keys
    if len(free()) > 1 or distinct(free()[0]):
        raise _unclear(table, "label")
    found["label"] = free()


def _text_column(table: FileTable, candidates: list[int]) -> int:
    """The column whose values vary the most, or failing that have clearly the most words."""
    values = {index: values_of(table, index) for index in candidates}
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


def values_of(table: FileTable, index: int) -> list[str]:
    return ["" if row[index] is None else str(row[index]).strip() for row in table.sample]


def _first_few(items: list[str]) -> str:
    return ", ".join(items[:12]) + (", ..." if items[12:] else "")


def _describe(table: FileTable) -> str:
    listed = _first_few([shown(cell) for cell in table.names or next(iter(table.sample), [])])
    return f"the columns {listed}" if table.names else f"rows such as {listed}"


def _unclear(table: FileTable, role: str) -> InputError:
    return InputError(
        f"{table.path}: cannot tell which is the {role} in {_describe(table)}. Set `columns.{role}` to its "
        f"{'name or ' if table.names else ''}number."
    )
