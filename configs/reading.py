"""Settings that say how a file is read, where that cannot be detected."""

from sarto.configs.section import Section


class Columns(Section):
    """Which column holds what: its header, or its number counted from 1."""

    text: int | str | None = None
    """The text, or an entity task's tokens."""
    label: int | str | None = None
    """The label, or an entity task's tags."""
    id: int | str | None = None
    """An identifier, which predictions keep."""


class Reading(Section):
    """Everything here is detected when left out."""

    columns: Columns = Columns()
    """The columns to use."""
    encoding: str | None = None
    """The files' encoding, such as `utf-8` or `cp1252`."""
    delimiter: str | None = None
    """What separates columns."""
    header: bool | None = None
    """Whether a table has a row of column names."""
