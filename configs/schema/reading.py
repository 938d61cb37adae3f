"""Settings that say how a file is read, where that cannot be detected."""

import io
import json
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator

from sarto.configs.decoding import detect_encoding
from sarto.configs.schema.section import Section
from sarto.configs.schema.values import Line, Location, locate

_DELIMITERS = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "space": " ", "pipe": "|"}


Column = int | str
SplitName = Literal["train", "dev", "test"]
_ForTrain = BeforeValidator(lambda value: value if isinstance(value, dict | None) else {"train": value})


class Columns(Section):
    """The columns to read. Name each by its header, or by its number counted from 1."""

    text: Column | tuple[Column, ...] | None = None
    """The text, or the tokens of an entity task. Several columns, such as `[title, body]`, are joined into
    one text."""
    text_pair: Column | None = None
    """The second text of a pair."""
    label: Column | tuple[Column, ...] | None = None
    """The label, or the tags of an entity task. A multi-label task can list one 0/1 column for each label."""
    id: Column | None = None
    """A row identifier. It is copied into the predictions."""
    group: Column | None = None
    """A grouping key, such as an author. Rows with the same value stay in the same cross-validation fold, and
    on the same side of an automatic dev split."""
    sentence: Column | None = None
    """The sentence id, in a table with one token in each row. A new value starts a new sentence."""

    def given(self, role: str) -> tuple[Column, ...]:
        """The columns that are set for a role."""
        value = getattr(self, role)
        return value if isinstance(value, tuple) else () if value is None else (value,)

    @field_validator("*")
    @classmethod
    def _counts_from_one(cls, value: Any) -> Any:
        columns = value if isinstance(value, tuple) else (value,)
        if not columns:
            raise ValueError("give at least one column")
        if any(isinstance(column, int) and column < 1 for column in columns):
            raise ValueError("columns are counted from 1")
        return value if len(columns) > 1 else columns[0]


class Reading(Section):
    """How to read the files. Settings that you leave out are detected."""

    columns: Columns = Columns()
    """The columns to read."""
    labels: tuple[Line, ...] = ()
    """Names for numeric classes or tags, starting with number 0. Give a list, or a file with one name on each
    line."""
    label_separator: str | None = Field(None, min_length=1)
    """In a multi-label task, the separator between the labels in one cell."""
    decimal: Literal["point", "comma"] | None = None
    """The decimal mark in a regression task's values."""
    label_file: Annotated[dict[SplitName, Location] | None, _ForTrain] = None
    """Separate label files, if the labels are not with the texts. Give one for each of `train`, `dev` and
    `test`."""
    split: Annotated[dict[SplitName, Line] | None, _ForTrain] = None
    """For a JSON file that holds several splits, the key to read for each of `train`, `dev` and `test`."""
    format: Literal["text", "csv", "json", "conll", "label_first"] | None = None
    """The format of a text file: `text` (plain lines), `csv` (a table with any delimiter), `json` (JSON or
    JSON Lines), `conll`, or `label_first` (each line starts with its label)."""
    encoding: str | None = None
    """The files' encoding, such as `utf-8` or `cp1252`."""
    delimiter: str | None = None
    """The column delimiter: one character, or `tab`, `comma`, `semicolon`, `space` or `pipe`."""
    header: bool | None = None
    """Whether a table has a header row."""
    quoting: bool | None = None
    """Whether double quotes enclose values, as in standard CSV. If not, they are part of the text."""
    quote_char: str | None = None
    """The quote character, if it is not the double quote."""
    escape_char: str | None = None
    """The escape character, such as a backslash. By default, a quote inside a value is written twice."""
    skip_lines: int = Field(0, ge=0)
    """The number of lines to skip at the top of a table. Use it if a title above the header is not
    detected."""
    sheet: str | None = None
    """The sheet to read, in a workbook that has several."""

    _role: str | None = None

    def for_split(self, role: str) -> Self:
        """These settings, for one of a task's files."""
        copy = self.model_copy()
        copy._role = role
        return copy

    @property
    def role(self) -> str | None:
        """Which of a task's files is being read, if any."""
        return self._role

    @property
    def own_label_file(self) -> str | None:
        return self._own(self.label_file)

    @property
    def own_split(self) -> str | None:
        return self._own(self.split)

    def _own(self, by_split: dict[Any, str] | None) -> str | None:
        return (by_split or {}).get(self._role or "train")

    @field_validator("labels", mode="before")
    @classmethod
    def _reads_a_file(cls, value: Any) -> Any:
        """From here on only the names count, so they enter a stage's key and the path does not."""
        return _names_in(Path(locate(value))) if isinstance(value, str) else () if value is None else value

    @field_validator("labels")
    @classmethod
    def _are_not_blank(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        if not all(name.strip() for name in names):
            raise ValueError("a name is empty")
        return names

    @field_validator("encoding")
    @classmethod
    def _is_an_encoding(cls, name: str | None) -> str | None:
        try:
            io.TextIOWrapper(io.BytesIO(), name)
        except LookupError:
            raise ValueError(f"{name!r} is not an encoding. Try utf-8, utf-16 or cp1252") from None
        return name

    @field_validator("quote_char", "escape_char")
    @classmethod
    def _is_one_sign(cls, sign: str | None) -> str | None:
        if sign is not None and not re.fullmatch(r"[^\w\s,;\0]", sign):
            raise ValueError(f"{sign!r} cannot be used. Give one symbol, not a delimiter, such as ' or \\")
        return sign

    @field_validator("delimiter")
    @classmethod
    def _is_one_character(cls, name: str | None) -> str | None:
        if name is None:
            return None
        delimiter = _DELIMITERS.get(name.lower(), name)
        if len(delimiter) != 1 or delimiter in '"\r\n':
            raise ValueError(
                f"{name!r} cannot be a delimiter. Give one character, or tab, comma, semicolon, space or pipe"
            )
        return delimiter


def _names_in(path: Path) -> list[str]:
    try:
        encoding = detect_encoding(path.read_bytes())
        text = path.read_text("utf-8-sig" if encoding == "utf_8" else encoding)
    except OSError as error:
        raise ValueError(f"{path}: {error.strerror}. Give a file of names, or a list of them") from None
    except UnicodeError:
        raise ValueError(f"{path} is not UTF-8 text. Save it as that") from None
    if re.match(r'\s*[{[]\s*"', text):
        return _names_in_json(path, text)
    if not (lines := [line.strip() for line in text.splitlines() if line.strip()]):
        raise ValueError(f"{path} is empty. Write one name on each line")
    numbered = [re.fullmatch(rf"{number}[\s,;:]+(.+)", line) for number, line in enumerate(lines)]
    return [match[1] for match in numbered if match] if all(numbered) else lines


def _names_in_json(path: Path, text: str) -> list[str]:
    """A list, or an object such as transformers' `id2label` or `label2id`."""
    try:
        if isinstance(found := json.loads(text), list):
            return found
        names = dict((str(b), a) if isinstance(b, int) else (a, b) for a, b in found.items())
        return [names[str(number)] for number in range(len(found))]
    except (ValueError, KeyError, RecursionError):
        raise ValueError(f"{path} does not number names from 0. Write one name on each line") from None
