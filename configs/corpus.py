"""A recipe's `corpora`."""

from typing import Annotated

from pydantic import Field

from sarto.configs.reading import Reading
from sarto.configs.values import Location, Name, OneOrMore


class Corpus(Reading):
    """Unlabelled text, by domain."""

    domains: dict[Name, Annotated[tuple[Location, ...], OneOrMore]] = Field(min_length=1)
    """For each domain, its files, folders or globs."""
    held_out: float = Field(0.01, ge=0, lt=1)
    """The share of each domain that is kept from training, to measure on."""
