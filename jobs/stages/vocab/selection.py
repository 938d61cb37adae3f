"""Which words an encoder gains: the user's, then the best-scored that it lacks."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

from sarto.configs.errors import InputError
from sarto.configs.schema.vocab import Vocab
from sarto.corpus.terms.scored import ScoredWords
from sarto.jobs.stages.vocab.subwords import Subwords, Term, Unfit, normalize


class Decision(NamedTuple):
    """What became of one word."""

    word: str
    outcome: str
    row: Mapping[str, Any]
    """Its row of the scored list. A word of the user's may have an empty one."""
    term: Term | None = None


def pick_terms(subwords: Subwords, scored: ScoredWords, settings: Vocab) -> list[Decision]:
    """A decision on every word, down to the one that completes `new_terms`."""
    tokens: set[str] = set()
    decisions: list[Decision] = []

    def consider(word: str, row: Mapping[str, Any]) -> Decision:
        term = subwords.examine(word)
        if isinstance(term, Unfit):
            return Decision(word, term, row)
        if term.token in tokens:  # An uncased tokenizer spells several words alike.
            return Decision(word, "same token as an earlier word", row)
        tokens.add(term.token)
        return Decision(word, "added", row, term)

    wanted = dict.fromkeys(settings.add)
    for word in wanted:
        decisions.append(consider(word, scored.find(word) or {}))
        if decisions[-1].outcome in (Unfit.SPLIT, Unfit.UNKNOWN):
            raise InputError(
                f"vocab.add: {word!r} cannot be one token of this encoder ({decisions[-1].outcome}). "
                "Remove it, or list its parts."
            )

    banned = {normalize(subwords.backend, word).lower() for word in settings.ban}
    for row in scored.rows():
        if len(tokens) == settings.new_terms:
            break
        word = row["word"]
        if word in wanted:
            continue
        if banned and normalize(subwords.backend, word).lower() in banned:
            decisions.append(Decision(word, "banned", row))
        elif row["left_out"] or row["count"] < settings.min_count:
            decisions.append(Decision(word, row["left_out"] or "too rare", row))
        else:
            decisions.append(consider(word, row))
    return decisions


def passed_over(decisions: list[Decision]) -> dict[str, int]:
    return dict(Counter(str(decision.outcome) for decision in decisions if not decision.term).most_common())


def explain_shortfall(decisions: list[Decision], scored: ScoredWords, settings: Vocab) -> str | None:
    """Why there are fewer terms than were asked for, if there are."""
    added = sum(decision.term is not None for decision in decisions)
    if added == settings.new_terms:
        return None
    others = passed_over(decisions)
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
