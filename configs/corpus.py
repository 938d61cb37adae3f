"""A recipe's `corpora`, and the settings of what is derived from them: vocabularies and fill-mask tests."""

from typing import Annotated

from pydantic import Field, PositiveInt

from sarto.configs.reading import Reading
from sarto.configs.section import Section
from sarto.configs.values import Location, Name, OneOrMore


class Corpus(Reading):
    """Unlabelled text, by domain."""

    domains: dict[Name, Annotated[tuple[Location, ...], OneOrMore]] = Field(min_length=1)
    """For each domain, its files, folders or globs."""
    held_out: float = Field(0.01, ge=0, lt=1)
    """The share of each domain that is kept from training, to measure on."""


class Vocab(Section):
    """New tokens for an encoder, picked from a corpus by TF-IDF."""

    corpus: Name
    """The corpus to pick from."""
    new_terms: PositiveInt
    """How many words to add."""


class FillMask(Section):
    """Top-k accuracy of encoders on masked words of a corpus's held-out text."""

    corpus: Name
    """The corpus whose held-out sentences are used."""
    encoders: Annotated[tuple[Name, ...], OneOrMore] = Field(min_length=1)
    """The encoders to compare."""
    k: Annotated[tuple[PositiveInt, ...], OneOrMore] = Field((1, 3, 5, 10), min_length=1)
    """How many candidates count as a hit."""
