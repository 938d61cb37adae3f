"""Shortening a text without cutting a word."""


def trim(text: str, max_chars: int | None) -> str:
    """The whole words that fit in `max_chars`. A first word that is longer than that is cut."""
    if max_chars is None or len(text) <= max_chars:
        return text
    text = text.lstrip()
    if len(text) <= max_chars:
        return text
    boundary = next((end for end in range(max_chars, 0, -1) if text[end].isspace()), max_chars)
    return text[:boundary].rstrip()
