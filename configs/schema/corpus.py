"""A recipe's `corpora`."""

from typing import Annotated, Literal, Self

from pydantic import Field, PositiveInt, field_validator, model_validator

from sarto.configs.schema.reading import Reading
from sarto.configs.schema.script_output import DataLocation
from sarto.configs.schema.values import Line, Name, OneOrMore


class Corpus(Reading):
    """Unlabelled text, by domain."""

    domains: dict[Name, Annotated[tuple[DataLocation, ...], OneOrMore]] = Field(min_length=1)
    """For each domain, its files, folders or globs, or a script's as `{script: NAME, path: PATH}`."""
    held_out: float = Field(0.01, ge=0, lt=1)
    """The share of each domain that is kept from training, to measure on."""
    sentences: Literal["split", "lines", "wrapped"] = "split"
    """`split` finds the sentences within each line. `lines` takes each line as one. `wrapped` is for lines
    that break in mid-sentence, as a PDF's do: it joins them up to the next blank line, then splits."""
    abbreviations: Annotated[tuple[Line, ...], OneOrMore] = ()
    """More words whose full stop never ends a sentence, such as `bzw.`."""
    normalize: Literal["nfc", "nfkc", "none"] = "nfc"
    """The Unicode form. `nfkc` also folds ligatures, superscripts and full-width letters."""
    repair_accents: bool = False
    """Turn Italian's apostrophes for accents into accents: `attivita'` becomes `attività`."""
    deduplicate: bool = True
    """Keep only the first copy of a sentence in the whole corpus."""
    near_duplicates: float | None = Field(None, ge=0.5, le=1)
    """Remove a document, paragraph or line that is at least this similar to an earlier one. Similarity is the
    Jaccard index of word 5-grams, estimated by MinHash. `true` means 0.8, the usual choice."""
    exclude_tasks: Annotated[tuple[Name, ...], OneOrMore] = ()
    """Remove sentences that overlap the dev or test texts of these tasks."""
    min_chars: PositiveInt = 1
    """Leave out sentences with fewer characters."""
    max_chars: PositiveInt | None = None
    """Leave out sentences with more characters. Without it, long ones are split when they are tokenised."""

    @model_validator(mode="after")
    def _keeps_some_length(self) -> Self:
        if self.max_chars is not None and self.max_chars < self.min_chars:
            raise ValueError("`max_chars` is below `min_chars`, so no sentence would be kept")
        return self

    @field_validator("near_duplicates", mode="before")
    @classmethod
    def _can_be_a_switch(cls, value: object) -> object:
        return (0.8 if value else None) if isinstance(value, bool) else value

    @field_validator("abbreviations")
    @classmethod
    def _are_short_words(cls, words: tuple[str, ...]) -> tuple[str, ...]:
        for word in words:
            if not word.strip(". ") or len(word.encode()) > 20:
                raise ValueError(f"{word!r} cannot be an abbreviation. Give a word of up to 20 bytes")
        return words
