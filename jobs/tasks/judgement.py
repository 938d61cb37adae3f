"""An answer beside the right one, for any kind of task."""

from typing import NamedTuple


class Judgement(NamedTuple):
    """Of a row's class or number, or of one of its labels or entities."""

    row: int
    gold: str | None
    """None where the model gave what is not there."""
    answer: str | None
    """None where it missed what is there."""
    confidence: float
    """The probability of what the model decided, or for a number, the size of its error."""
    part: str | None = None
    """An entity's text."""
    start: int = 0
    """Where that starts in the row's text."""

    @property
    def right(self) -> bool:
        return self.gold == self.answer
