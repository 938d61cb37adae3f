"""`fill_mask.json` knows an encoder by its place in the test's list, and `results.json` by its name."""

from typing import Generic, TypedDict, TypeVar

E = TypeVar("E", int, str)
C = TypeVar("C")


class Candidate(TypedDict):
    word: str
    """What its token decodes to."""
    probability: float


class TopK(TypedDict):
    k: int
    hits: int
    accuracy: float | None
    interval: list[float] | None


class Accuracies(TypedDict, Generic[E]):
    domain: str
    words: str
    encoder: E
    count: int
    top: list[TopK]


class ShownGap(TypedDict, Generic[C]):
    domain: str
    text: str
    word: str
    candidates: C


class FillMaskRecord(TypedDict):
    k: list[int]
    encoders: int
    domains: list[str]
    scores: list[Accuracies[int]]
    examples: list[ShownGap[list[list[Candidate]]]]


class FillMaskResult(TypedDict):
    encoders: list[str]
    k: list[int]
    scores: list[Accuracies[str]]
    examples: list[ShownGap[dict[str, list[Candidate]]]]
