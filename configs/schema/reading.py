"""Settings that say how a file is read, where that cannot be detected."""

import io
from typing import Literal

from pydantic import Field, field_validator

from sarto.configs.schema.section import Section

_DELIMITERS = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "space": " ", "pipe": "|"}


class Columns(Section):
    """Which column holds what: its header, or its number counted from 1."""

    text: int | str | None = None
    """The text, or an entity task's tokens."""
    label: int | str | None = None
    """The label, or an entity task's tags."""
    id: int | str | None = None
    """An identifier, which predictions keep."""

    @field_validator("text", "label", "id")
    @classmethod
    def _counts_from_one(cls, column: int | str | None) -> int | str | None:
        if isinstance(column, int) and column < 1:
            raise ValueError("columns are counted from 1")
        return column


class Reading(Section):
    """Everything here is detected when left out."""

    columns: Columns = Columns()
    """The columns to use."""
    format: Literal["text", "csv", "json", "conll"] | None = None
    """What a text file holds: plain lines, a table with any delimiter, JSON or JSON Lines, or CoNLL."""
    encoding: str | None = None
    """The files' encoding, such as `utf-8` or `cp1252`."""
    delimiter: str | None = None
    """What separates columns: one character, or `tab`, `comma`, `semicolon`, `space` or `pipe`."""
    header: bool | None = None
    """Whether a table has a row of column names."""
    quoting: bool | None = None
    """Whether double quotes enclose values, as in standard CSV. If not, they are part of the text."""
    skip_lines: int = Field(0, ge=0)
    """Lines to pass over at the top of a table, where its title is not recognised as one."""
    sheet: str | None = None
    """The sheet of a workbook that has several."""

    @field_validator("encoding")
    @classmethod
    def _is_an_encoding(cls, name: str | None) -> str | None:
        try:
            io.TextIOWrapper(io.BytesIO(), name)
        except LookupError:
            raise ValueError(f"{name!r} is not an encoding. Try utf-8, utf-16 or cp1252") from None
        return name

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
