"""From rows of one token each to sentences: which columns to read, and where a sentence ends."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from sarto.configs.errors import InputError
from sarto.configs.schema.reading import Columns, Reading
from sarto.corpus.labelled.spans import split_tag
from sarto.corpus.readers import limits
from sarto.corpus.readers.columns import (
    TOKEN_NAMES,
    choose_columns,
    given_columns,
    names_for,
    note_chosen,
    note_left_out,
    plain_name,
    values_of,
)
from sarto.corpus.readers.findings import Notes, shown
from sarto.corpus.readers.table import Chosen, FileTable, cell_text, first_items

TAG = re.compile(r"O|[BIESLUM][-_]\S.*")
BARE_TAG = re.compile(r"[A-Z][A-Z_-]*")
FULL_STOP = re.compile(r"[.!?\u0964\u061f\u3002\uff01\uff1f]+")
_MISSPELT_TAG = re.compile(r"(?i)[o0]|[bies][-_]\S.*")
_COUNTER = re.compile(r"[0-9]+([-.][0-9]+)?")
_CHUNKS = re.compile(r"[BIES]-(NP|VP|PP)")
_CUT_AT = 250
_LONG_SENTENCE = 2000


class Tagged(NamedTuple):
    tokens: list[str]
    tags: list[str] | None
    """`read_tagged` gives valid BIO, whatever the file's scheme."""
    id: str | None
    line: int
    document: int = 0
    """It goes up at each of CoNLL's `-DOCSTART-` and `# newdoc` lines."""
    group: str | None = None


class TokenRow(NamedTuple):
    line: int
    cells: dict[str, str]
    """By role."""
    after_gap: bool
    document: int = 0


class TokenLayout(NamedTuple):
    chosen: Chosen
    """With a `sentence` column, empty lines mean nothing."""
    endless: bool = False
    """Nothing in the file says where a sentence ends."""


def mostly(test: Callable[[str], object], values: Sequence[str]) -> bool:
    return 2 * sum(bool(test(value)) for value in values) > len(values)


def choose_layout(
    table: FileTable, gaps: set[int], reading: Reading, labelled: bool | None, notes: Notes
) -> TokenLayout:
    """`gaps` are the rows of the table's sample that follow an empty line."""
    columns = reading.columns
    values = [values_of(table, index) for index in range(table.width)]
    if table.names:
        named = not names_for("label", columns, TOKEN_NAMES).isdisjoint(map(plain_name, table.names))
        wanted = labelled if labelled or named or columns.label else False
        chosen = choose_columns(table, columns, wanted, notes, TOKEN_NAMES)
    else:
        chosen = given_columns(table, columns, labelled, TOKEN_NAMES)
        chosen = {"text": [_token_column(values, chosen)]} | chosen
    if labelled is not False and columns.label is None and "label" not in chosen:
        chosen |= _tag_column(table, values, chosen, reading)
    if labelled and "label" not in chosen:
        raise InputError(
            f"{table.path}: found no column of tags such as O and B-PER in rows such as "
            f"{shown(' '.join(column[0] for column in values))}. Add them, or set `columns.label` or "
            "`delimiter`."
        )
    if labelled is False or ("label" in chosen and not labelled and not any(values[chosen["label"][0]])):
        chosen.pop("label", None)
    if columns.sentence is None:
        found = _sentence_column(table, values, chosen, columns, gaps, notes)
        chosen = {role: at for role, at in chosen.items() if role != "sentence"} | found
    if columns.id is None:  # In a table of tokens, `id` usually numbers the tokens.
        chosen.pop("id", None)
    numbers = frozenset(i for i, column in enumerate(values) if counts_tokens(column, gaps))
    note_chosen(table, chosen, notes)
    note_left_out(replace(table, bookkeeping=numbers), chosen, columns, labelled, notes)
    tokens = values[chosen["text"][0]]
    endless = sum(bool(FULL_STOP.fullmatch(token)) for token in tokens) > 1 or len(tokens) > 2 * _CUT_AT
    return TokenLayout(chosen, endless and not gaps and "sentence" not in chosen)


def counts_tokens(values: Sequence[str], gaps: set[int]) -> bool:
    """Whether a column numbers the rows, from the top or from the start of each sentence."""
    return len(values) > 2 and all(
        after in ("0", "1") or (before.isdecimal() and after == str(int(before[:20]) + 1))
        if position in gaps
        else _COUNTER.fullmatch(after) and after != before
        for position, (before, after) in enumerate(pairwise(values), start=1)
    )


def _token_column(values: list[list[str]], taken: Chosen) -> int:
    """The first that holds neither tags, numbers, nor one value for a whole sentence."""
    free = [index for index in range(len(values)) if [index] not in taken.values()] or [0]
    for unlikely in (
        lambda column: mostly(TAG.fullmatch, column),
        lambda column: mostly(_COUNTER.fullmatch, list(filter(None, column))),
        lambda column: 2 * len(_changes(column)) + 2 <= len(column),
    ):
        free = [index for index in free if not unlikely(values[index])] or free
    return free[0]


def _tag_column(table: FileTable, values: list[list[str]], taken: Chosen, reading: Reading) -> Chosen:
    others = {index: column for index, column in enumerate(values) if [index] not in taken.values()}
    found = [
        index
        for index, column in others.items()
        if mostly(TAG.fullmatch, column) or ("O" in column and mostly(BARE_TAG.fullmatch, column))
    ]
    # CoNLL-2003 has phrase chunks, in the same notation, before its entities.
    found = [i for i in found if not any(map(_CHUNKS.fullmatch, values[i]))] or found[-1:]
    if len(found) > 1:
        raise InputError(
            f"{table.path}: columns {' and '.join(str(index + 1) for index in found)} all hold tags. Set "
            "`columns.label` to the one to train on."
        )

    def written_otherwise(index: int) -> bool:
        column, counts = values[index], Counter(values[index])
        if all(value.isdecimal() for value in counts):
            varied = len(counts) > 1 and 3 * max(counts.values()) > len(column)
            return index == table.width - 1 and (varied or bool(reading.labels))
        return mostly(_MISSPELT_TAG.fullmatch, column) or 3 * (counts["O"] + counts["o"]) > len(column)

    # These are read, so that the check of each tag names what is wrong with them.
    found = found or list(filter(written_otherwise, others))[-1:]
    return {"label": found} if found else {}


def _changes(values: Sequence[str]) -> list[int]:
    """Where a column takes another value. An empty cell repeats the one above."""
    filled = [(position, value) for position, value in enumerate(values) if value]
    return [position for (_, before), (position, value) in pairwise(filled) if value != before]


def _sentence_column(
    table: FileTable, values: list[list[str]], chosen: Chosen, columns: Columns, gaps: set[int], notes: Notes
) -> Chosen:
    for index in [*chosen.get("sentence", ()), *(chosen.get("id", ()) if columns.id else ())]:
        changes = _changes(values[index])
        if gaps and gaps.issuperset(changes):
            return {}
        if len(changes) + 1 < len(values[index]):
            return {"sentence": [index]}
    found = [
        index
        for index, column in enumerate(values)
        if not gaps and [index] not in (chosen["text"], chosen.get("label")) and re.search(r"\d", column[0])
        if 1 < len(_changes(column)) + 1 == len(set(column) - {""}) <= len(column) / 2
    ]
    if len(found) > 1:
        raise InputError(
            f"{table.path}: no empty line ends a sentence, and the columns "
            f"{' and '.join(repr(table.name(index)) for index in found)} could each be the sentence id. Set "
            "`columns.sentence`."
        )
    if found:
        message = f"a sentence ends where the column {table.name(found[0])!r} changes."
        notes.warn(table.path, f"{message} Set `columns.sentence` to confirm or change that.")
    return {"sentence": found} if found else {}


def sentences_of(
    rows: Iterable[TokenRow], table: FileTable, layout: TokenLayout, notes: Notes
) -> Iterator[Tagged]:
    sentence: list[TokenRow] = []
    current = ""
    for row in rows:
        if "sentence" in row.cells:
            opens, current = row.cells["sentence"] not in ("", current), row.cells["sentence"] or current
        elif not (opens := row.after_gap) and layout.endless and sentence and _can_cut(sentence, row):
            opens = True
            message = "no empty line ends a sentence, so they are cut at full stops. Add empty lines, or set"
            notes.warn(table.path, f"{message} `columns.sentence`.", f"{table.unit} {row.line}")
        if opens and sentence:
            yield from _whole(sentence, table, notes)
            sentence = []
        if len(sentence) >= limits.SENTENCE_TOKENS:
            raise InputError(
                f"{table.place(row.line)}: a sentence of more than {limits.SENTENCE_TOKENS:,} tokens, the "
                "limit. Put an empty line after each sentence."
            )
        sentence.append(row)
    yield from _whole(sentence, table, notes)


def _can_cut(sentence: list[TokenRow], row: TokenRow) -> bool:
    """After a full stop or many tokens, but never inside an entity."""
    before, token = sentence[-1].cells, row.cells["text"]
    if before.get("label", "O") not in ("O", "o", "0") and (row.cells["label"] not in ("O", "o", "0")):
        return len(sentence) >= _CUT_AT and split_tag(row.cells["label"])[0] in "BS"
    ended = FULL_STOP.fullmatch(before["text"]) and not FULL_STOP.fullmatch(token) and token not in ")]»”"
    return bool(ended) or len(sentence) >= _CUT_AT


def _whole(rows: list[TokenRow], table: FileTable, notes: Notes) -> Iterator[Tagged]:
    tokens, tags, begun = [], [], ""
    for line, cells, *_ in rows:
        tag = cells.get("label", "O")
        if not cells["text"]:
            notes.warn(table.path, "a blank token is left out.", f"{table.unit} {line}")
            begun = tag if tag.startswith("B-") else begun
            continue
        if not tag:
            raise InputError(f"{table.place(line)}: {shown(cells['text'])} has no tag. Add one, such as O.")
        tokens.append(cells["text"])
        tags.append(begun if begun and tag == f"I{begun[1:]}" else tag)
        begun = ""
    if len(tokens) > _LONG_SENTENCE:
        message = f"a sentence of over {_LONG_SENTENCE:,} tokens. Empty lines may be missing."
        notes.warn(table.path, message, f"{table.unit} {rows[0].line}")
    if tokens:
        line, cells, _, document = rows[0]
        identifier = cells.get("id") or cells.get("sentence") or None
        yield Tagged(
            tokens, tags if "label" in cells else None, identifier, line, document, cells.get("group") or None
        )


def read_token_table(
    table: FileTable, reading: Reading, labelled: bool | None, notes: Notes
) -> Iterator[Tagged]:
    """A sheet, Parquet or JSON file with a token in each row. Only a sheet can have empty rows."""
    notes.for_prediction = False  # An empty row ends a sentence here, and moves no answer.
    first = first_items(table.read(range(table.width)), lambda record: len(str(record)))
    step = 1 if table.unit == "row" else math.inf
    gaps = {n for n, ((above, _), (line, _)) in enumerate(pairwise(first), start=1) if line - above > step}
    sample = [[cell_text(value) for value in values] for _, values in first]
    layout = choose_layout(replace(table, sample=sample), gaps, reading, labelled, notes)

    def rows() -> Iterator[TokenRow]:
        above = 0
        for line, values in table.by_role(layout.chosen):
            cells = {role: table.text(value, line, role).strip() for role, (value,) in values.items()}
            yield TokenRow(line, cells, line - above > step)
            above = line

    return sentences_of(rows(), table, layout, notes)
