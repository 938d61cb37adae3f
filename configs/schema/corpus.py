"""A recipe's `corpora`."""

from typing import Annotated, Literal, Self

from pydantic import Field, PositiveInt, field_validator, model_validator

from sarto.configs.schema.reading import Reading
from sarto.configs.schema.script_output import DataLocation
from sarto.configs.schema.values import Line, Name, OneOrMore


class Corpus(Reading):
    """Unlabelled text, grouped into domains."""

    domains: dict[Name, Annotated[tuple[DataLocation, ...], OneOrMore]] = Field(min_length=1)
    """Each domain's files, folders or globs. For a script's output, write `{script: NAME, path: PATH}`."""
    held_out: float = Field(0.01, ge=0, lt=1)
    """The fraction of each domain that is held out for evaluation and not trained on."""
    sentences: Literal["split", "lines", "wrapped"] = "split"
    """`split` splits each line into sentences. `lines` treats each line as one sentence. `wrapped` first
    joins lines up to the next blank line, for text with line breaks inside sentences, as in PDFs."""
    abbreviations: Annotated[tuple[Line, ...], OneOrMore] = ()
    """Extra abbreviations whose full stop does not end a sentence, such as `bzw.`."""
    normalize: Literal["nfc", "nfkc", "none"] = "nfc"
    """Unicode normalisation. `nfkc` also replaces ligatures, superscripts and full-width letters with plain
    characters. `none` turns it off."""
    repair_accents: bool = False
    """Restore Italian accents that were typed as apostrophes: `attivita'` becomes `attività`."""
    deduplicate: bool = True
    """Remove exact duplicate sentences across the whole corpus. The first copy is kept."""
    near_duplicates: float | None = Field(None, ge=0.5, le=1)
    """Remove a document, paragraph or line that is at least this similar to an earlier one. Similarity is the
    Jaccard index of word 5-grams, estimated by MinHash. `true` means 0.8, the usual choice."""
    exclude_tasks: Annotated[tuple[Name, ...], OneOrMore] = ()
    """Remove sentences that overlap these tasks' dev or test texts (decontamination)."""
    min_chars: PositiveInt = 1
    """Drop sentences with fewer characters than this."""
    max_chars: PositiveInt | None = None
    """Drop sentences with more characters than this. By default, long sentences are kept, and split when they
    are tokenised."""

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
