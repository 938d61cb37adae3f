"""What happens to a text before any model sees it, in training and in prediction alike."""

from functools import cache, lru_cache
from typing import Any

import regex

from sarto.configs.errors import InputError
from sarto.configs.schema.training import Training
from sarto.corpus.labelled.labels import TextPair
from sarto.corpus.safe_lines import without_surrogates
from sarto.corpus.text.trim import trim

# Given a whole text, uroman also strips Latin accents and takes emoji apart. So it only gets runs of other
# scripts, with the joiners and combining marks that belong to their spelling.
_OTHER_SCRIPT = r"[^\p{scx=Latin}\p{scx=Common}\p{scx=Inherited}\p{Emoji}\p{C}]"
_RUN = regex.compile(rf"{_OTHER_SCRIPT}(?:{_OTHER_SCRIPT}|[\u200c\u200d\p{{M}}]){{0,255}}")


def checked_input(given: object, paired: bool, number: int) -> str | TextPair:
    """One of the `texts` that a Python caller passed, as a model takes it."""
    match given:
        case str() if not paired:
            return without_surrogates(given)
        case (str(first), str(second)) if paired:
            return TextPair(*without_surrogates([first, second]))
        case (str(), str()):
            problem = "is a pair, and the model takes single texts"
        case str():
            problem = "is one text, and the model takes pairs. Pass (text, text_pair) for each"
        case _:
            wanted = "a pair of strings" if paired else "a string"
            problem = f"is not {wanted}. Fill in or remove missing values"
    raise InputError(f"texts[{number}] {problem}.")


def prepare(text: str, training: Training) -> str:
    """Romanise, then trim, as far as the settings ask for either."""
    if training.romanize:
        text = romanize(text)
    return text if training.max_chars is None else trim(text, training.max_chars)


def romanize(text: str) -> str:
    """Write other scripts in Latin letters. Latin text, emoji and white space stay as they are."""
    return _RUN.sub(lambda run: _romanize_run(run[0]), text)


@lru_cache(maxsize=2**17)
def _romanize_run(run: str) -> str:
    return _uroman().romanize_string(run)


@cache
def _uroman() -> Any:
    """Its tables take seconds to load."""
    from uroman import Uroman

    return Uroman()
