"""Sentences of tokens with entity tags, from CoNLL or from records that hold lists."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sarto.configs.errors import InputError
from sarto.configs.schema.reading import Reading
from sarto.corpus.labelled.spans import split_tag, to_bio
from sarto.corpus.readers import limits
from sarto.corpus.readers.columns import TAGGED_NAMES, choose_columns, names_for, plain_name
from sarto.corpus.readers.files import extension
from sarto.corpus.readers.findings import Notes, shown
from sarto.corpus.readers.formats.conll import TAG, Tagged, has_one_token_a_line, looks_like_conll, read_conll
from sarto.corpus.readers.rows import AllOrNone, open_table
from sarto.corpus.readers.source import Source, open_source
from sarto.corpus.readers.table import FileTable

_CONLL = (".conll", ".conllu", ".iob", ".iob2", ".bio")


def looks_tagged(path: Path | str, reading: Reading, expected: bool = False) -> bool:
    """Whether a file holds sentences of tokens, for `read_tagged`, and not texts, for `read_rows`."""
    source = open_source(path, reading, Notes())
    if source.format == "conll":
        return True
    if source.format in ("text", "csv"):
        return reading.format != "text" and (
            extension(source.path.name) in _CONLL or looks_like_conll(source, reading, expected)
        )
    if source.format not in ("json", "parquet", "arrow"):
        return False
    table = open_table(source, reading, None, Notes())
    names = [plain_name(name) for name in table.names or []]
    wanted = reading.columns.text
    known = (
        {plain_name(wanted)} if isinstance(wanted, str) else names_for("text", reading.columns, TAGGED_NAMES)
    )
    columns = [index for index, name in enumerate(names) if name in known or index + 1 == wanted][:1]
    return bool(columns) and isinstance(next(table.read(columns), (0, [None]))[1][0], list)


def read_tagged(
    path: Path | str, reading: Reading, labelled: bool | None = None, notes: Notes | None = None
) -> Iterator[Tagged]:
    """Stream a file's sentences. Tags are required (True), ignored (False), or optional (None)."""
    notes = notes or Notes()
    source = open_source(path, reading, notes)
    if source.format in ("json", "parquet", "arrow"):
        sentences = _from_lists(open_table(source, reading, labelled, notes), reading, labelled, notes)
    elif source.format in ("conll", "text", "csv") and (
        reading.columns.label or looks_tagged(source.path, reading) or has_one_token_a_line(source, reading)
    ):
        sentences = read_conll(source, reading, labelled, notes)
    else:
        raise InputError(
            f"{source.path} does not look like tagged tokens. Give CoNLL (a token and its tag on each line), "
            "or JSON Lines with the lists `tokens` and `tags`. If it is CoNLL, set `format: conll`."
        )
    for tokens, tags, identifier, line in sentences:
        if tags is not None:
            _check_tags(tags, source, line, notes)
        yield Tagged(tokens, None if tags is None else to_bio(tags), identifier, line)


def _from_lists(table: FileTable, reading: Reading, labelled: bool | None, notes: Notes) -> Iterator[Tagged]:
    if table.names is None:
        return
    chosen = choose_columns(table, reading.columns, labelled, notes, TAGGED_NAMES)
    every = AllOrNone(labelled, "tags")

    def words(value: Any, line: int, role: str) -> list[str]:
        if not isinstance(value, list):
            raise InputError(
                f"{table.place(line)}: {shown(value)} is not a list. Give one token and one tag for each "
                f"word, or set `columns.{role}` to the column that does."
            )
        return [table.text(item, line, role) for item in value]

    for line, values in table.read([chosen[r][0] for r in ("text", "label", "id") if r in chosen]):
        tokens, tags = words(values[0], line, "text"), None
        if len(tokens) > limits.SENTENCE_TOKENS:
            raise InputError(
                f"{table.place(line)}: more than {limits.SENTENCE_TOKENS:,} tokens, the limit. Split the "
                "sentence."
            )
        if "label" in chosen and tokens:
            tags = [] if values[1] is None else [tag.strip() for tag in words(values[1], line, "label")]
            every.check(any(tags), table, line)
            if any(tags) and (len(tags) != len(tokens) or not all(tags)):
                raise InputError(
                    f"{table.place(line)}: {len(tokens)} tokens but {sum(map(bool, tags))} tags. Give each "
                    "one."
                )
        if not tokens:
            notes.warn(table.path, "a sentence with no tokens is left out.", f"{table.unit} {line}")
            continue
        identifier = table.text(values[-1], line, "id").strip() if "id" in chosen else ""
        yield Tagged(tokens, tags if tags and any(tags) else None, identifier or None, line)


def _check_tags(tags: list[str], source: Source, line: int, notes: Notes) -> None:
    for tag in dict.fromkeys(tags):
        if TAG.fullmatch(tag) or split_tag(tag)[1] != tag:
            continue
        if tag in ("o", "B", "I") or not tag[0].isalpha() or not tag[-1].isalnum():
            raise InputError(
                f"{source.path} line {line}: the sentence that starts here has the tag {shown(tag)}. Write "
                "tags by name, as O, B-PER and I-PER, or set `columns.label` to the column that does."
            )
        notes.warn(
            source.path,
            "tags with no B- or I- are read as I-, so neighbours of one type are joined.",
            f"line {line}",
        )
        return
