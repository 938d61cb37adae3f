"""A corpus in `results.json`."""

from typing import NotRequired, TypedDict

from sarto.corpus.records import Examples, Excerpt
from sarto.jobs.store.manifest import Manifest


class DomainFigures(TypedDict):
    bytes: int
    sentences: int
    share: float
    documents: int
    files: int
    sentences_read: int
    duplicates: int
    near_duplicates: int
    task_overlap: int
    too_short: int
    too_long: int
    held_out_sentences: int
    held_out_documents: int
    skipped_files: int


class DomainResult(DomainFigures):
    tokens: dict[str, int]
    """By encoder."""
    held_out_by: NotRequired[str]
    held_out_half_from: NotRequired[int]
    """The fewest documents that have half of the held-out sentences."""
    removed: NotRequired[Examples]


class SplitOverlap(TypedDict):
    rows: int
    overlapping: int


class TaskOverlap(TypedDict):
    sentences: int
    """Those of the corpus's training text that overlap the task."""
    splits: dict[str, SplitOverlap]
    examples: list[Excerpt]


class CorpusResult(TypedDict):
    domains: dict[str, DomainResult]
    overlap: NotRequired[dict[str, TaskOverlap]]
    """By task."""


def overlap_file(corpus: Manifest, task: Manifest) -> str:
    """Where a report's `record/` has their `TaskOverlap`."""
    return f"overlap/{corpus['digest']}-{task['digest']}.json"
