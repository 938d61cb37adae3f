"""Sentences of tokens with entity tags, in any layout, checked for sense."""

import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice, pairwise
from os.path import commonprefix
from pathlib import Path
from typing import Literal

from sarto.configs.errors import InputError
from sarto.configs.schema.reading import Reading
from sarto.corpus.labelled.spans import split_tag, to_bio
from sarto.corpus.readers.columns import TAGGED_NAMES, TOKEN_NAMES, choose_columns, names_for, plain_name
from sarto.corpus.readers.files import extension
from sarto.corpus.readers.findings import Notes, shown
from sarto.corpus.readers.formats.conll import has_one_token_a_line, looks_like_conll, read_conll
from sarto.corpus.readers.rows import label_name, open_table
from sarto.corpus.readers.sentences import TAG, Tagged, mostly, read_token_table
from sarto.corpus.readers.source import Source, open_source
from sarto.corpus.readers.table import FileTable, first_items
from sarto.corpus.readers.token_lists import holds_token_lists, read_token_lists

_CONLL = (".conll", ".conllu", ".iob", ".iob2", ".bio")
_LINES = ("text", "csv")
_RECORDS = ("json", "parquet", "arrow", "xlsx")
_LANGUAGE = re.compile(r"^[a-z]{2,3}(-[a-z]+)*:(?=.)")
_RESPELT = {"o": "O", "B": "B-ENTITY", "I": "I-ENTITY"}
_PREFIX_LAST = re.compile(r"^(?![BIESLUM][-_])(.{2,})[-_]([BI])$")

_Layout = Literal["conll", "rows", "lists"]


def looks_tagged(path: Path | str, reading: Reading, expected: bool = False) -> bool:
    """Whether a file holds sentences of tokens, for `read_tagged`, and not texts, for `read_rows`."""
    return _layout(open_source(path, reading, Notes()), reading, expected) is not None


def read_tagged(
    path: Path | str, reading: Reading, labelled: bool | None = None, notes: Notes | None = None
) -> Iterator[Tagged]:
    """Stream a file's sentences. Tags are required (True), ignored (False), or optional (None)."""
    notes = notes or Notes()
    source = open_source(path, reading, notes)
    layout = _layout(source, reading, True) or _likeliest_layout(source, reading)
    if layout == "conll":
        sentences = read_conll(source, reading, labelled, notes)
    else:
        read = read_token_table if layout == "rows" else read_token_lists
        sentences = read(open_table(source, reading, labelled, notes), reading, labelled, notes)
    unit = "line" if source.encoding else "row"
    named = (_with_named_tags(sentence, source.path, unit, reading, notes) for sentence in sentences)
    sample = first_items(named, lambda sentence: 100 * len(sentence.tokens))
    tokens = [token for sentence in sample for token in sentence.tokens]
    _check_sense(sample, tokens, source.path, reading, notes)
    if prefixed := len(tokens) > 2 and all(map(_LANGUAGE.match, tokens)):  # As in WikiANN.
        notes.warn(path, f"every token has a language prefix, as in {shown(tokens[0])}. It is removed.")
    elif len(set(tokens)) > 5 and (prefix := commonprefix(tokens)):  # noqa: RUF071 (These are no paths.)
        notes.warn(path, f"every token starts with {shown(prefix)}, which the model will see too.")
    for sentence in chain(sample, named):
        if prefixed:
            sentence = sentence._replace(tokens=[_LANGUAGE.sub("", token) for token in sentence.tokens])
        yield sentence


def _layout(source: Source, reading: Reading, expected: bool) -> _Layout | None:
    if source.format == "conll":
        return "conll"
    if source.format not in (*_LINES, *_RECORDS) or (reading.format == "text" and not reading.own_label_file):
        return None
    by_line = source.format in _LINES and not reading.own_label_file
    if by_line and (extension(source.path.name) in _CONLL or looks_like_conll(source, reading, expected)):
        return "conll"
    with suppress(InputError):  # Reading the file will report it.
        table = open_table(source, reading, None, Notes())
        if source.format in _RECORDS and (layout := _by_token_column(table, reading, expected)):
            return layout
        if (table.names or table.sample) and holds_token_lists(table, reading, expected):
            return "lists"
    return None


def _by_token_column(table: FileTable, reading: Reading, expected: bool) -> _Layout | None:
    given = reading.columns.text
    known = (
        {plain_name(given)} if isinstance(given, str) else names_for("text", reading.columns, TAGGED_NAMES)
    )
    columns = [i for i, name in enumerate(table.names or []) if plain_name(name) in known or i + 1 == given]
    if not columns:
        return None
    if isinstance(next(table.read(columns[:1]), (0, [None]))[1][0], list):
        return "lists"
    chosen = choose_columns(table, reading.columns, None, Notes(), TOKEN_NAMES)
    rows = [values for _, values in islice(table.by_role(chosen), 200)]
    words = mostly(lambda token: len(token.split()) == 1, [str(row["text"][0]) for row in rows])
    tagged = mostly(TAG.fullmatch, [str(row["label"][0]) for row in rows if "label" in row])
    grouped = "sentence" in chosen and (expected or "label" not in chosen)
    return "rows" if words and (tagged or grouped) else None


def _likeliest_layout(source: Source, reading: Reading) -> _Layout:
    """For a file that must be tagged and does not look it, the reader that will best say what is wrong."""
    if source.format in _RECORDS or reading.own_label_file:
        return "lists"
    if source.format in _LINES:
        if has_one_token_a_line(source, reading):
            return "conll"
        names = (open_table(source, reading, None, Notes()).names or []) if reading.format != "text" else []
        if len(names) > 1 or any(plain_name(name) in TAGGED_NAMES["text"] for name in names):
            return "lists"
        if reading.columns.label:
            return "conll"
    raise InputError(
        f"{source.path} does not look like tagged tokens. Give CoNLL (a token and its tag on each line), "
        "or a table with the lists `tokens` and `tags`. If it is CoNLL, set `format: conll`."
    )


def _with_named_tags(sentence: Tagged, path: Path, unit: str, reading: Reading, notes: Notes) -> Tagged:
    if sentence.tags is None:
        return sentence
    place, names = f"{unit} {sentence.line}", {}
    for written in dict.fromkeys(sentence.tags):
        tag = label_name(written, reading, f"{path} {place}") or written
        names[written] = _RESPELT.get(tag) or _PREFIX_LAST.sub(r"\2-\1", tag)
        if names[written] != tag:
            notes.warn(path, f"the tag {tag!r} is read as {names[written]}.", place)
        elif TAG.fullmatch(tag) or split_tag(tag)[1] != tag:
            continue
        elif not tag[0].isalpha() or unicodedata.category(tag[-1])[0] not in "LMN":
            raise InputError(
                f"{path} {place}: the sentence that starts here has the tag {shown(tag)}. Write tags by "
                "name, as O, B-PER and I-PER. Or set `labels` to the names of the numbers from 0, or "
                "`columns.label` to the column of tags."
            )
        else:
            notes.warn(
                path, "tags with no B- or I- are read as I-, so neighbours of one type are joined.", place
            )
    return sentence._replace(tags=to_bio([names[tag] for tag in sentence.tags]))


def _check_sense(sample: list[Tagged], tokens: list[str], path: Path, reading: Reading, notes: Notes) -> None:
    """Signs that the wrong column was taken. A column that the user named is only warned of."""
    counted = sum(
        b.isdecimal() and a.isdecimal() and len(a + b) < 20 and int(b) == int(a) + 1
        for a, b in pairwise(tokens)
    )
    tag_like = "O" in tokens and mostly(TAG.fullmatch, tokens)
    if len(tokens) > 4 and (tag_like or 2 * counted > len(tokens)):
        kind = "tags" if tag_like else "row numbers"
        problem = f"the tokens look like {kind}: {shown(' '.join(tokens[:9]))}."
        if reading.columns.text is None:
            raise InputError(f"{path}: {problem} Set `columns.text` to the column of tokens.")
        notes.warn(path, f"{problem} Check `columns.text`.")
    tags = [tag for sentence in sample for tag in sentence.tags or ()]
    if len(tags) > 4 and "O" not in tags:
        notes.warn(
            path,
            f"no token is tagged O, so every word is an entity, such as {shown(tags[0][2:])}. If these are "
            "parts of speech, set `columns.label` to another column.",
        )
    if len(sample) > 20 and len(tokens) == len(sample):
        notes.warn(path, "every sentence is one token. Check the empty lines, or set `columns.sentence`.")
