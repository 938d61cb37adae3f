"""The proof that a saved tokenizer is the old one and its terms, and nothing else."""

from collections.abc import Sequence
from typing import NamedTuple

from tokenizers import Tokenizer

from sarto.configs.errors import SartoError
from sarto.jobs.stages.vocab.subwords import Term, ids_of_word


class Lengths(NamedTuple):
    """The size of some text. Its words are what spaces separate."""

    sentences: int = 0
    words: int = 0
    tokens_before: int = 0
    tokens_after: int = 0


def check_ids(old: Tokenizer, new: Tokenizer, terms: Sequence[Term]) -> None:
    """Old tokens keep their ids, the terms follow in order, and each term's word is that one token."""
    before, after = old.get_vocab(), new.get_vocab()
    first = max(before.values()) + 1
    expected = before | {term.token: id_ for id_, term in enumerate(terms, first)}
    if after != expected:
        token = min(token for token, _ in after.items() ^ expected.items())
        raise SartoError(
            f"After saving and loading, the token {token!r} has id {after.get(token)} and not "
            f"{expected.get(token)}. This tokenizer cannot gain terms: remove `vocab`, or use another base."
        )
    for id_, term in enumerate(terms, first):
        if (ids := ids_of_word(new, term.word)) != [id_]:
            raise SartoError(
                f"After saving and loading, {term.word!r} is split as {[new.id_to_token(i) for i in ids]}. "
                "List it under `vocab.ban`."
            )


def check_texts(old: Tokenizer, new: Tokenizer, texts: list[str]) -> Lengths:
    """Every text decodes as it did before, unknown tokens included."""
    (before, was), (after, now) = _round_trip(old, texts), _round_trip(new, texts)
    for then, today in zip(was, now, strict=True):
        if then != today:
            pairs = zip(then.split(" "), today.split(" "), strict=False)
            then, today = next((pair for pair in pairs if pair[0] != pair[1]), (then, today))
            raise SartoError(
                f"With the new terms, {then[:200]!r} would decode as {today[:200]!r}. "
                "List the term that it starts with under `vocab.ban`."
            )
    return Lengths(len(texts), sum(len(text.split()) for text in texts), before, after)


def _round_trip(tokenizer: Tokenizer, texts: list[str]) -> tuple[int, list[str]]:
    """How many tokens the texts have, and what those decode to."""
    ids = [encoding.ids for encoding in tokenizer.encode_batch_fast(texts, add_special_tokens=False)]
    return sum(map(len, ids)), tokenizer.decode_batch(ids, skip_special_tokens=False)
