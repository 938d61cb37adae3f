"""What is derived from a corpus's words: an encoder's tokens, and a recipe's `fill_mask` tests."""

import unicodedata
from typing import Annotated, Self

from pydantic import AfterValidator, Field, PositiveFloat, PositiveInt, model_validator

from sarto.configs.schema.pretrain import EncoderName
from sarto.configs.schema.section import Section
from sarto.configs.schema.values import Name, OneOrMore


def _check_word(word: str) -> str:
    if not word or " " in word or not word.replace("\u200c", "").replace("\u200d", "").isprintable():
        raise ValueError(f"{word!r} is not one word. A token cannot span a space: list each word by itself")
    return unicodedata.normalize("NFC", word)


Words = Annotated[tuple[Annotated[str, AfterValidator(_check_word)], ...], OneOrMore]


class Vocab(Section):
    """Adds a corpus's words to an encoder's vocabulary. They are chosen by TF-IDF."""

    corpus: Name
    """The corpus to take the words from."""
    new_terms: PositiveInt
    """The number of words to add."""
    add: Words = ()
    """Words to add regardless of their score. They count towards `new_terms`."""
    ban: Words = ()
    """Words that must not be added. Letter case is ignored."""
    min_count: PositiveInt = 3
    """Add only words that occur at least this many times in the training text."""

    @model_validator(mode="after")
    def _lists_agree(self) -> Self:
        if len(set(self.add)) > self.new_terms:
            raise ValueError(f"`add` lists {len(set(self.add))} words. Raise `new_terms` to at least that")
        banned = {word.lower() for word in self.ban}
        if both := [word for word in self.add if word.lower() in banned]:
            raise ValueError(f"{both[0]!r} is in both `add` and `ban`. Remove it from one")
        return self


class Trim(Section):
    """Shrinks the vocabulary to the tokens that your text uses, plus all single characters."""

    corpus: Annotated[tuple[Name, ...], OneOrMore] = ()
    """The corpora whose tokens to keep. Held-out text is included."""
    task: Annotated[tuple[Name, ...], OneOrMore] = ()
    """The tasks whose tokens to keep. All splits are included, and labels are not read."""
    romanize: bool = False
    """Also keep the tokens of the tasks' romanised texts. Set this if you fine-tune with `romanize`."""

    @model_validator(mode="after")
    def _has_text(self) -> Self:
        if not self.corpus and not self.task:
            raise ValueError("give a `corpus`, a `task`, or both")
        if self.romanize and not self.task:
            raise ValueError("`romanize` applies to tasks' texts. Give a `task`, or remove it")
        return self


class Scratch(Section):
    """Trains a new tokenizer of the base's type, and gives the base's architecture random weights."""

    corpus: Name
    """The corpus to train the tokenizer on."""
    vocab_size: int = Field(32000, ge=64)
    """The vocabulary size, including special tokens."""
    sample_mb: PositiveFloat = 100
    """The maximum amount of text to train the tokenizer on, in megabytes. It is sampled evenly from the
    corpus. Lower it to save memory."""
    seed: int = Field(0, ge=0)
    """The random seed for the weights."""


class FillMask(Section):
    """Measures the top-k accuracy of encoders on masked words in a corpus's held-out text."""

    corpus: Name
    """The corpus whose held-out sentences are used."""
    encoders: Annotated[tuple[EncoderName, ...], OneOrMore] = Field(min_length=1)
    """The encoders to compare."""
    k: Annotated[tuple[PositiveInt, ...], OneOrMore] = Field((1, 3, 5, 10), min_length=1)
    """The values of k. A word is correct at k if it is among the top k predictions."""
    sentences: PositiveInt = 1000
    """The maximum number of test sentences for each domain and each kind of word. One word is masked in each
    sentence."""
    domain_words: PositiveInt = 1000
    """The number of top TF-IDF words that count as a domain's own words. Only words that are a single token
    in every encoder are used."""
    seed: int = Field(0, ge=0)
    """The random seed for choosing sentences and words."""
