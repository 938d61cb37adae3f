"""Which encoding a user's text file has."""

_ONLY_WORDS = bytes(32 if 16 < byte < 128 and not chr(byte).isalpha() else byte for byte in range(256))
"""The library judges running text, and would hold a table's punctuation against Windows-1252."""


def detect_encoding(sample: bytes) -> str:
    """UTF-16 or UTF-32 with a byte-order mark, Windows-1252, or else UTF-8, which may then fail to decode.

    The sample must not end inside a character.
    """
    as_utf8 = sample.decode(errors="ignore")
    if not (bad_bytes := len(sample) - len(as_utf8.encode())):
        return "utf_8"
    from charset_normalizer import from_bytes

    # Left to itself, the library takes most Italian UTF-8 with one bad byte for Windows-1252.
    is_damaged = bad_bytes <= len(as_utf8) - len(as_utf8.encode("ascii", "ignore"))
    candidates = ["utf_16", "utf_32"] if is_damaged else ["utf_16", "utf_32", "cp1252"]
    best = from_bytes(sample.translate(_ONLY_WORDS), cp_isolation=candidates).best()
    return best.encoding if best else "utf_8"
