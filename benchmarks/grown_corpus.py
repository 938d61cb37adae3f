"""A corpus of any size, grown from a few megabytes of real Italian text.

The real text is repeated, and each sentence gains a serial number and a coined word. The number keeps the
sentences distinct. The words follow Zipf's law over an endless stock, so the vocabulary keeps growing: by
about 4 million words in 6.7 GB.
"""

import os
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from sarto.corpus.text.cleaning import normalize
from sarto.corpus.text.splitting import split_sentences
from sarto.corpus.tokens.order import scramble

SHARES = {"pa": 4300 / 6774, "banking": 1800 / 6774, "insurance": 674 / 6774}
"""Of the bytes, as in BureauBERTo's corpus."""

_SLOT = b"\0????????? 000 000 000 "
_CONSONANTS, _VOWELS = (np.frombuffer(letters, np.uint8) for letters in (b"bcdfglmnprstvz", b"aeiou"))
_ZIPF = 1.15


def italian_folder() -> Path:
    if not os.environ.get("SARTO_DATA"):
        raise SystemExit("Set SARTO_DATA to the folder that holds italian/pa, banking and insurance.")
    return Path(os.environ["SARTO_DATA"]) / "italian"


def grow_corpus(real: Path, folder: Path, size: int, files: int) -> dict[str, str]:
    """Write about `size` bytes in about `files` files, and return each domain's folder."""
    for number, (domain, share) in enumerate(SHARES.items()):
        count = max(1, round(files * share))
        passes = _passes(_template(real / domain), first_serial=number * 300_000_000)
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
