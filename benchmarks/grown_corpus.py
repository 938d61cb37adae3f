"""A corpus of any size, grown from a few megabytes of real Italian text.

The real text is repeated, and each sentence gains a serial number and a coined word. The number keeps the
sentences distinct. The words follow Zipf's law over an endless stock, so the vocabulary keeps growing: by
about 4 million words in 6.7 GB.

That makes every line a template, filled in hundreds of times, and the share of near-duplicates grows with the
size. With `distinct`, long words also change places with others of their length in each repeat, and a fixed
share of the lines is then written again with one word added.
"""

import os
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from more_itertools import map_reduce, peekable

from sarto.corpus.text.cleaning import normalize
from sarto.corpus.text.splitting import split_sentences
from sarto.corpus.tokens.order import scramble

SHARES = {"pa": 4300 / 6774, "banking": 1800 / 6774, "insurance": 674 / 6774}
"""Of the bytes, as in BureauBERTo's corpus."""

_SLOT = b"\0????????? 000 000 000 "
_CONSONANTS, _VOWELS = (np.frombuffer(letters, np.uint8) for letters in (b"bcdfglmnprstvz", b"aeiou"))
_ZIPF = 1.15
_COPIED_ONE_IN = 10
"""Of the lines that have 100 words or more."""


def italian_folder() -> Path:
    if not os.environ.get("SARTO_DATA"):
        raise SystemExit("Set SARTO_DATA to the folder that holds italian/pa, banking and insurance.")
    return Path(os.environ["SARTO_DATA"]) / "italian"


def grow_corpus(real: Path, folder: Path, size: int, files: int, distinct: bool = False) -> dict[str, str]:
    """Write about `size` bytes in about `files` files, and return each domain's folder."""
    for number, (domain, share) in enumerate(SHARES.items()):
        count = max(1, round(files * share))
        passes = _passes(_template(real / domain), first_serial=number * 300_000_000)
        passes = _with_copies(_shuffled(passes)) if distinct else passes
        text, start, written = b"", 0, 0
        for index in range(count):
            path = folder / domain / f"{index // 1000:03}" / f"{index:06}.txt"
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("wb") as file:
                while (wanted := int(size * share * (index + 1) / count) - written) > 0:
                    if start == len(text):
                        text, start = next(passes), 0
                    stop = text.find(b"\n", start + wanted) + 1 or len(text)
                    written += file.write(memoryview(text)[start:stop])
                    start = stop
    return {domain: str(folder / domain) for domain in SHARES}


def _template(folder: Path) -> bytes:
    """A domain's text, with a slot before the last word of each sentence."""
    text = "\n".join(path.read_text() for path in sorted(folder.rglob("*.txt"))) + "\n"
    # Laws have long sentences. Cutting them between clauses brings the mean down to BureauBERTo's 190 bytes.
    text = re.sub(
        r"(?:[;:]|,(?= (?:che|con|in) )) (?:\w+[.)] )?([a-z])", lambda match: f". {match[1].upper()}", text
    )
    sentences, lines = split_sentences(normalize(text.encode(), "nfc")[0])
    template = bytearray()
    for sentence, last in zip(sentences.to_pylist(), np.diff(lines, append=-1) != 0, strict=True):
        head, space, tail = sentence.encode().rpartition(b" ")
        template += (head + space + _SLOT if space else b"") + tail + (b"\n" if last and space else b" ")
    return bytes(template) + b"\n"


def _passes(template: bytes, first_serial: int) -> Iterator[bytes]:
    text = np.frombuffer(template, np.uint8).copy()
    slots = np.flatnonzero(text == 0)
    serials = first_serial + np.arange(len(slots))
    random = np.random.default_rng(first_serial)
    while True:
        word = scramble(random.zipf(_ZIPF, len(slots)))
        for place in range(10):
            letters = _VOWELS if place % 2 else _CONSONANTS
            word, letter = np.divmod(word, len(letters))
            text[slots + place] = letters[letter]
        for digit, place in enumerate((21, 20, 19, 17, 16, 15, 13, 12, 11)):
            text[slots + place] = ord("0") + serials // 10**digit % 10
        yield text.tobytes()
        serials += len(slots)


def _shuffled(passes: Iterator[bytes]) -> Iterator[bytes]:
    """Every pass has its words in the same places. Coined ones, which have 10 letters, stay in theirs."""
    passes, random = peekable(passes), np.random.default_rng(0)
    found = (word.span() for word in re.finditer(rb"(?<= )[a-z]{5,9}(?= )", passes.peek()))
    places = map_reduce(found, lambda span: span[1] - span[0], lambda span: span[0], np.array)
    for text in map(bytearray, passes):
        for length, starts in places.items():
            words = np.ndarray(len(text) - length + 1, f"V{length}", text, strides=1)
            words[starts] = words[random.permutation(starts)]
        yield bytes(text)


def _with_copies(passes: Iterator[bytes]) -> Iterator[bytes]:
    """Each pass ends with near copies of some of its long lines."""
    passes = peekable(passes)
    long = [line.span() for line in re.finditer(rb".+\n", passes.peek()) if line[0].count(b" ") >= 100]
    for number, text in enumerate(passes):
        lines = (text[start:stop] for start, stop in long[number % _COPIED_ONE_IN :: _COPIED_ONE_IN])
        yield text + b"".join(line.replace(b" ", b" pure ", 1) for line in lines)
