"""`new_terms.json`, and the part of it that goes into `results.json`."""

from typing import TypedDict


class Growth(TypedDict):
    before: int
    after: int


class TokensPerWord(TypedDict):
    words: int
    before: float | None
    after: float | None


class TokenRates(TypedDict):
    all: TokensPerWord
    domains: dict[str, TokensPerWord]


class ListedTerm(TypedDict):
    word: str
    pieces: list[str]
    score: float | None
    count: int


class NewTerm(ListedTerm):
    token: str
    id: int
    counts: list[int]


class VocabFigures(TypedDict):
    asked: int
    added: int
    shortfall: str | None
    tokens: Growth
    parameters: Growth
    domains: list[str]
    overlap: list[list[float]]
    """The share of the terms that occur in both of two domains."""
    exclusive: list[float]
    """And in one alone."""
    tokens_per_word: TokenRates


class VocabRecord(VocabFigures):
    model: str
    passed_over: dict[str, int]
    checked: dict[str, str | int]
    terms: list[NewTerm]


class VocabResult(VocabFigures):
    first_terms: list[ListedTerm]
