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
    """New tokens for an encoder, picked from a corpus by TF-IDF."""

    corpus: Name
    """The corpus to pick from."""
    new_terms: PositiveInt
    """How many words to add."""
    add: Words = ()
    """Words to add whatever their score. They count towards `new_terms`."""
    ban: Words = ()
    """Words never to add, in any letter case."""
    min_count: PositiveInt = 3
    """A word that occurs fewer times in the training text is not picked."""

    @model_validator(mode="after")
    def _lists_agree(self) -> Self:
        if len(set(self.add)) > self.new_terms:
            raise ValueError(f"`add` lists {len(set(self.add))} words. Raise `new_terms` to at least that")
        banned = {word.lower() for word in self.ban}
        if both := [word for word in self.add if word.lower() in banned]:
            raise ValueError(f"{both[0]!r} is in both `add` and `ban`. Remove it from one")
        return self


class Trim(Section):
    """Keep only the tokens that some text needs, and all single characters."""

    corpus: Annotated[tuple[Name, ...], OneOrMore] = ()
    """Corpora whose text must be split as before, held-out text included."""
    task: Annotated[tuple[Name, ...], OneOrMore] = ()
    """Tasks whose texts must be split as before, in all splits. Their labels are not read."""
    romanize: bool = False
    """Also keep the tokens of the tasks' texts in Latin letters, for fine-tuning with `romanize`."""

    @model_validator(mode="after")
    def _has_text(self) -> Self:
        if not self.corpus and not self.task:
            raise ValueError("give a `corpus`, a `task`, or both")
        if self.romanize and not self.task:
            raise ValueError("`romanize` applies to tasks' texts. Give a `task`, or remove it")
        return self


class Scratch(Section):
    """A new tokenizer of the base's type, and random weights in the base's shape."""

    corpus: Name
    """The corpus to train the tokenizer on."""
    vocab_size: int = Field(32000, ge=64)
    """Tokens in all, special tokens included."""
    sample_mb: PositiveFloat = 100
    """Megabytes of the corpus to train on at most, taken evenly from all of it. This bounds the memory."""
    seed: int = Field(0, ge=0)
    """The seed of the random weights."""


class FillMask(Section):
    """Top-k accuracy of encoders on masked words of a corpus's held-out text."""

    corpus: Name
    """The corpus whose held-out sentences are used."""
    encoders: Annotated[tuple[EncoderName, ...], OneOrMore] = Field(min_length=1)
    """The encoders to compare."""
    k: Annotated[tuple[PositiveInt, ...], OneOrMore] = Field((1, 3, 5, 10), min_length=1)
    """How many candidates count as a hit."""
    sentences: PositiveInt = 1000
    """Sentences to test at most, for each domain and each kind of word. One word is masked in each."""
    domain_words: PositiveInt = 1000
    """How many of a domain's top TF-IDF words, single tokens in every encoder, count as its domain words."""
    seed: int = Field(0, ge=0)
    """The seed that picks sentences and words."""
