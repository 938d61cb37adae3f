"""What one kind of stage has to say of a run: its figures, and the blocks that show them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from sarto.jobs.reporting.table import Table
from sarto.jobs.store.run import Run

R = TypeVar("R")


@dataclass(frozen=True)
class Chart:
    caption: str
    uri: str
    """The whole image, as a `data:` address."""
    narrow_uri: str
    """The same, drawn for a phone."""


@dataclass(frozen=True)
class Paragraph:
    text: str
    warning: bool = False
    lead: str = ""
    """For an answer: its first words, which stand out. `text` goes on from them."""


@dataclass(frozen=True)
class Code:
    text: str


@dataclass(frozen=True)
class Fold:
    summary: str
    blocks: Sequence["Block"]
    open: bool = False


Block = Table | Chart | Paragraph | Code | Fold


@dataclass(frozen=True)
class Part:
    """What stands under one heading."""

    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class LiveChart:
    """A chart of work under way. It is drawn again when one of its `files` has changed."""

    name: str
    files: tuple[Path, ...]
    draw: Callable[[], Chart]


class Chapter(Generic[R]):
    """`R` is its record of one named thing. Only `gather` and drawing may import a numeric library."""

    key: str
    """Where its records are in `results.json`."""

    def gather(self, run: Run) -> dict[str, R]:
        """From the stages that have finished."""
        raise NotImplementedError

    def brief(self, records: Mapping[str, R]) -> Iterable[Table | Paragraph]:
        """For the terminal."""
        raise NotImplementedError

    def parts(self, run: Run, records: Mapping[str, R]) -> Iterable[Part]:
        """For `report.html`. Every table in them also goes into `tables/`."""
        raise NotImplementedError

    def answers(self, records: Mapping[str, R]) -> Iterable[Paragraph]:
        """What the user ran it to find out. The last chapter that has any leads the report."""
        return ()

    def summary(self, records: Mapping[str, R]) -> Iterable[Block]:
        """For the top of the page, below the answers."""
        return ()

    def attachments(self, run: Run) -> Mapping[str, Path]:
        """Other files for `tables/`, by name."""
        return {}

    def live_charts(self, run: Run) -> Iterable[LiveChart]:
        """For the dashboard."""
        return ()
