"""Tables with a sentence in each row: its tokens in one cell, and its tags in another."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from sarto.configs.errors import InputError
from sarto.configs.schema.reading import Reading
from sarto.corpus.readers import limits
from sarto.corpus.readers.columns import ROW_NAMES, TAGGED_NAMES, choose_columns, note_left_out, plain_name
from sarto.corpus.readers.findings import Notes, shown
from sarto.corpus.readers.printed_lists import listed_in
from sarto.corpus.readers.rows import AllOrNone
from sarto.corpus.readers.sentences import TAG, Tagged
from sarto.corpus.readers.table import Chosen, FileTable


def holds_token_lists(table: FileTable, reading: Reading, expected: bool) -> bool:
    """Whether most rows have as many tags as words. Where tokens are `expected`, a list of them will do."""
    chosen = _choose(table, reading, None, Notes())
    rows = [values for _, values in islice(table.by_role(chosen), 50)]
    printed = bool(rows) and listed_in(rows[0]["text"][0]) is not None
    if "label" not in chosen:
        return printed and (expected or table.width == 1)
    numbered = printed or "tag" in plain_name(table.name(chosen["label"][0]))
    pairs = [(_items(row["text"][0], "text") or [], _items(row["label"][0], "label") or []) for row in rows]
    fitting = [
        len(tags) == len(tokens)
        and all(TAG.fullmatch(tag) or (numbered and tag.isdecimal()) for tag in map(str, tags))
        for tokens, tags in pairs
        if len(tokens) > 1
    ]
    return 2 * sum(fitting) > len(fitting)


def read_token_lists(
    table: FileTable, reading: Reading, labelled: bool | None, notes: Notes
) -> Iterator[Tagged]:
    if table.names is None and not table.sample:
        return
    chosen = _choose(table, reading, labelled, notes)
    note_left_out(table, chosen, reading.columns, labelled, notes)
    every = AllOrNone(labelled, "tags")

    def words(value: Any, line: int, role: str) -> list[str]:
        if (items := _items(value, role)) is None:
            raise InputError(
                f"{table.place(line)}: {shown(value)} is not a list. Give one token and one tag for each "
                f"word, or set `columns.{role}` to the column that does."
            )
        if len(items) > limits.SENTENCE_TOKENS:
            raise InputError(
                f"{table.place(line)}: more than {limits.SENTENCE_TOKENS:,} tokens, the limit. Split the "
                "sentence."
            )
        return [table.text(item, line, role) for item in items]

    for line, values in table.by_role(chosen):
        if not (tokens := words(values["text"][0], line, "text")):
            notes.warn(table.path, "a sentence with no tokens is left out.", f"{table.unit} {line}")
            continue
        tags = []
        if "label" in chosen:
            tags = [tag.strip() for tag in words(values["label"][0] or [], line, "label")]
            every.check(any(tags), table, line)
        if any(tags) and (len(tags) != len(tokens) or not all(tags)):
            raise InputError(
                f"{table.place(line)}: {len(tokens)} tokens but {sum(map(bool, tags))} tags. Tag every token."
            )
        identifier, group = (table.key(values, line, role) for role in ("id", "group"))
        yield Tagged(tokens, tags if any(tags) else None, identifier, line, group=group)


def _choose(table: FileTable, reading: Reading, labelled: bool | None, notes: Notes) -> Chosen:
    named = any(plain_name(name) in TAGGED_NAMES["text"] for name in table.names or [])
    known = TAGGED_NAMES if named else TAGGED_NAMES | {"text": ROW_NAMES["text"]}
    return choose_columns(table, reading.columns, labelled, notes, known)


def _items(value: Any, role: str) -> list[Any] | None:
    if (items := listed_in(value)) is not None or not isinstance(value, str):
        return items
    if re.search(r"""\[['"].*['"], ?['"]""", value[:1000]):  # A printed list that is damaged.
        return None
    return value.split() if role == "text" else re.findall(r"[^\s,]+", value.strip("[ ]"))
