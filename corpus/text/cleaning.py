"""Repairs to characters. Each takes lines of UTF-8 that all end in a line feed, and returns as many."""

import re
import unicodedata
from functools import cache
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sarto.corpus.text.scanning import CONTEXT, Scan, matches, slices, unsliced

Form = Literal["nfc", "nfkc", "none"]

# Controls, the soft hyphen, the zero-width space, direction marks and the byte-order mark. Not the zero-width
# joiner and non-joiner, which are spelling in Indic scripts and in Persian.
_INVISIBLE = re.compile(
    "[\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f\xad\u200b\u200e\u200f\u202a-\u202e\u2060\u2066-\u2069\ufeff]"
)
_FORMS: dict[Form, Literal["NFC", "NFKC"]] = {"nfc": "NFC", "nfkc": "NFKC"}

# Of words in -e, only these kinds take an accent.
_ACUTE = r"[\L]ch|[\L]tr|[^\L](?:n|s|ch|pot|dov|merc)"
_GRAVE = r"[^\L](?:|cio|caff|t|pi|ahim|canap)"
_SHORTENED = r"[^\L](?:po|mo|co|to|pro|di|fa|va|sta|ca|su|a|i|o|u)"
_QUOTATION_BYTES = 200


def normalize(text: bytes, form: Form) -> tuple[bytes, int]:
    """Drop invisible characters, apply a Unicode form and leave single spaces. Counts the lines changed."""
    data = np.frombuffer(text, dtype=np.uint8)
    lines = _lines(_squeeze_spaces(data))
    changed = np.diff(unsliced(lines)[1]) != np.diff(unsliced(_lines(data))[1])
    suspect = matches(lines, _suspect_pattern(form))
    if suspect.any():
        before = lines.filter(suspect).to_pylist()
        after = [_normalize_line(line, form) + "\n" for line in before]
        changed[suspect] |= list(map(str.__ne__, before, after))
        lines = pc.replace_with_mask(lines, pa.array(suspect), pa.array(after, pa.string()))
    return unsliced(lines)[0].tobytes(), int(changed.sum())


def _lines(data: np.ndarray) -> pa.StringArray:
    return slices(data, np.concatenate([[0], np.flatnonzero(data == ord("\n")) + 1]))


def _squeeze_spaces(data: np.ndarray) -> np.ndarray:
    """Stray spaces are so common that they must not send a line through Python."""
    space = data == ord(" ")
    data = np.delete(data, np.flatnonzero(space[:-1] & (space | (data == ord("\n")))[1:]))
    starts = np.concatenate([[0], np.flatnonzero(data[:-1] == ord("\n")) + 1])[: len(data)]
    return np.delete(data, starts[data[starts] == ord(" ")])


def _normalize_line(line: str, form: Form) -> str:
    line = _INVISIBLE.sub("", line)
    if form in _FORMS:
        line = unicodedata.normalize(_FORMS[form], line)
    return " ".join(line.split())


@cache
def _suspect_pattern(form: Form) -> str:
    """Matches any character that `_normalize_line` might touch, and few in the alphabets of Europe."""
    letters = (*range(0x21, 0x300), *range(0x386, 0x483), *range(0x2010, 0x2028), ord("€"))
    stable = "".join(f"\\x{{{code:x}}}" for code in letters if _normalize_line(chr(code), form) == chr(code))
    return rf"[^ \n{stable}]"


def repair_accents(text: bytes) -> tuple[bytes, int]:
    """Italian's `attivita'`, `e'` and `perche'` become `attività`, `è` and `perché`. Counts the words.

    `po'` and the like keep their apostrophe, and so does a word that closes a 'quotation'.
    """
    scan = Scan(text)
    ends = scan.after("'’‘")
    starts = ends - np.where(scan.data[ends - 1] == ord("'"), 1, 3)
    # Most apostrophes join two words. They neither stand for an accent nor open or close a quotation.
    joining = _is_letter(scan.data[starts - 1]) & _is_letter(scan.data[ends])
    starts, ends = starts[~joining], ends[~joining]

    opens = scan.followed_by(ends, r"[\L]") & scan.preceded_by(starts, r"[^\L]")
    line = np.searchsorted(scan.after("\n"), starts, side="right")
    closes = np.zeros(len(starts), dtype=bool)
    closes[1:] = opens[:-1] & (np.diff(line) == 0) & (np.diff(starts) < _QUOTATION_BYTES)

    acute = scan.preceded_by(starts, f"(?i:(?:{_ACUTE})e)")
    grave = scan.preceded_by(starts, f"(?i:(?:{_GRAVE})e|[aiou])") & ~scan.preceded_by(
        starts, f"(?i:{_SHORTENED})"
    )
    wanted = (acute | grave) & ~closes & scan.followed_by(ends, r"[^\L\d']")
    starts, ends, acute = starts[wanted], ends[wanted], acute[wanted]

    # A vowel and a plain apostrophe are two bytes, as is the accented vowel. Acute follows grave in UTF-8.
    second_byte = np.zeros(128, dtype=np.uint8)
    second_byte[list(b"aeiouAEIOU")] = list("àèìòùÀÈÌÒÙ".encode()[1::2])
    data = scan.data.copy()
    data[starts] = second_byte[data[starts - 1]] + acute
    data[starts - 1] = 0xC3
    if len(curly := starts[ends - starts == 3]):
        data = np.delete(data, np.concatenate([curly + 1, curly + 2]))
    return data[CONTEXT:-CONTEXT].tobytes(), len(starts)


def _is_letter(data: np.ndarray) -> np.ndarray:
    lower = data | 0x20
    return (lower >= ord("a")) & (lower <= ord("z"))
