"""The two ways in which Sarto fails on purpose. Each message says what is wrong, where, and what to do."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class SartoError(Exception):
    """Work failed for a known cause. Commands print the message, with no traceback, and exit with 1."""

    exit_status = 1


class InputError(SartoError):
    """A setting, file or argument of the user's is wrong. Commands exit with 2."""

    exit_status = 2


def suggest(name: str, valid: Iterable[str]) -> str:
    """A sentence that points from a wrong name to the nearest valid one, or lists them when none is near."""
    names = sorted(valid)
    if nearest := difflib.get_close_matches(name, names, n=1):
        return f"Did you mean '{nearest[0]}'?"
    return f"Choose from: {', '.join(names)}." if names else "None is defined."


@contextmanager
def placed(key: str, hint: str = "") -> Iterator[None]:
    """Say which part of the recipe an error is about."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{key}: {error} {hint}".strip()) from None
