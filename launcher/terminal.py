"""The terminal: results to standard output, everything else to standard error, and users' text as text."""

import re

from rich.console import Console

out = Console(markup=False, emoji=False, highlight=False)
err = Console(markup=False, emoji=False, highlight=False, stderr=True)

# Control characters, direction overrides, and the surrogates that stand for a file name's invalid bytes.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
# In a URL, it follows the user's name or is a parameter. Digits before a slash are a port.
_PASSWORD = re.compile(r"(?i)(://[^\s/:]*:)(?!\d+/)\S+(?=@)|([?&](?:password|pwd)=)[^\s&'\"]+")


def plain(text: object) -> str:
    """Spell out what a terminal would obey. Line breaks and tabs stay."""
    return _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), str(text))


def one_line(text: object) -> str:
    """The same for a table's cell, where a line break could pass for another row."""
    return plain(text).replace("\n", "\\n").replace("\t", "\\t")


def say(message: object, style: str | None = None) -> None:
    """A message for the user. It is not wrapped, so that its paths and commands can be copied.

    It may end up in a log or a bug report, so a URL's password is hidden, also where a library quotes it.
    """
    err.print(_PASSWORD.sub(r"\1\2***", plain(message)), style=style, soft_wrap=True)
