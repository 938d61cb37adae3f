"""Which words an encoder gains: the user's, then the best-scored that it lacks."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from sarto.configs.errors import InputError
from sarto.configs.schema.vocab import Vocab
from sarto.corpus.terms.scored import ScoredWords
from sarto.jobs.stages.vocab.subwords import Subwords, Term, Unfit

ADDED = "added"


@dataclass(frozen=True)
class Verdict:
    """What became of one word."""

    word: str
    outcome: str
    row: dict[str, Any] | None
    """Its row of the scored list. A word of the user's may have none."""
    term: Term | None = None


def pick_terms(subwords: Subwords, scored: ScoredWords, settings: Vocab) -> list[Verdict]:
    """A verdict on every word, down to the one that completes `new_terms`."""
    tokens: set[str] = set()
    verdicts: list[Verdict] = []

    def consider(word: str, row: dict[str, Any] | None) -> Verdict:
        term = subwords.examine(word)
        if isinstance(term, Unfit):
            return Verdict(word, term, row)
        if term.token in tokens:  # An uncased tokenizer spells several words alike.
            return Verdict(word, "same token as an earlier word", row)
        tokens.add(term.token)
        return Verdict(word, ADDED, row, term)

    wanted = dict.fromkeys(settings.add)
    for word in wanted:
        verdicts.append(consider(word, scored.find(word)))
        if verdicts[-1].outcome in (Unfit.SPLIT, Unfit.UNKNOWN):
            raise InputError(
                f"vocab.add: {word!r} cannot be one token of this encoder ({verdicts[-1].outcome}). "
                "Remove it, or list its parts."
            )

    banned = {subwords.normalize(word).lower() for word in settings.ban}
    for row in scored.rows():
        if len(tokens) == settings.new_terms:
            break
        word = row["word"]
        if word in wanted:
            continue
        if banned and subwords.normalize(word).lower() in banned:
            verdicts.append(Verdict(word, "banned", row))
        elif row["left_out"] or row["count"] < settings.min_count:
            verdicts.append(Verdict(word, row["left_out"] or "too rare", row))
        else:
            verdicts.append(consider(word, row))
    return verdicts


def passed_over(verdicts: list[Verdict]) -> dict[str, int]:
    return dict(Counter(str(verdict.outcome) for verdict in verdicts if not verdict.term).most_common())


def explain_shortfall(verdicts: list[Verdict], scored: ScoredWords, settings: Vocab) -> str | None:
    """Why there are fewer terms than were asked for, if there are."""
    added = sum(verdict.term is not None for verdict in verdicts)
    if added == settings.new_terms:
        return None
    others = passed_over(verdicts)
    listed, distinct = scored.record["listed"], scored.record["distinct_words"]
    source = f"the corpus's {distinct:,} distinct words"
    if listed < distinct:
        source = f"the best {listed:,} of {source}"
    why = "; ".join(f"{outcome}: {count:,}" for outcome, count in others.items()) or "none"
    remedy = "Add text, or lower `min_count`." if "too rare" in others else "Add text."
    return (
        f"Only {added:,} of {settings.new_terms:,} terms were found among {source}. "
        f"Passed over: {why}. {remedy}"
    )
