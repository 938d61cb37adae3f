"""Lines into sentences.

The rules lean towards leaving two sentences together, which costs a language model nothing, and away from
cutting one in two: `art. 3 del D.Lgs. n. 267/2000` must stay whole.
"""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sarto.corpus.text.scanning import CONTEXT, Scan, matches, slices

_STOPS = ".?!…।॥؟۔։።"
_STOPS_WITHOUT_SPACE = "。？！"
_CLOSERS = ")]\"'»”’」』）"

# Italian and English, with what other European legal texts share with them.
_LEADING = """
    abs al all allegg amm app approx apr arch art artt aug ago att avv ca cap capp capt cass cav cf cfr ch
    circ civ co cod col comm conv cons coord cost cpv dec decr del delib det dic dir disp dlgs doc dott
    dpr dr eg ex es fasc fax feb febb fig figg fr gazz gen genn geom giu gov hon ie ing int jan jul jun
    leg legisl lett lgs lit loc lt lug mag mar mod mons mr mrs ms nn no nos nov nr num oct on op ord ott
    pag pagg par para pen pos pp pres proc prof prot prov pt rag reg rep rev rif ris sec sen sent sep sept
    serg set sett sez sgt sig sigg soc spett ssa st succ suppl tab tav tel ten tit trans trib uff un univ
    ver vd vers vol voll vs
""".split()  # noqa: SIM905
"""Abbreviations that lead on to a name or a number, and so never end a sentence."""
_TRAILING = ["bros", "corp", "ecc", "etc", "inc", "jr", "ltd", "seg", "segg", "sgg", "spa", "sr", "srl", "ss"]
"""Abbreviations that may. So may those with inner stops, such as `c.c.` and `S.p.A.`."""
_OPENING = """
    A Ai Al Alla Alle An But Con Gli He However I If Il In Inoltre It La Le Lo Nei Nel Nella Nelle Non
    Ogni Per Qualora Quando Questa Questo Se She Si Sono Tale Tali That The There These They This Tuttavia
    Un Una We È
""".split()  # noqa: SIM905
"""Words that show, after one of those, that a new sentence has begun."""

_NUMBER = r"\d{1,4}(?:[- ]?[a-z]{1,14})?"
_LABEL = r"(?:\d{1,4}(?:\.\d+)*(?:-?[a-z]{1,14})?|[IVXLC]+)"
_HEADING = r"(?i:art\.?|articolo|article|capo|chapter|comma|section|sezione|titolo|§)"
_QUOTES = r"""[("'«“‘\[¿¡]*"""


def split_sentences(text: bytes, abbreviations: Sequence[str] = ()) -> tuple[pa.StringArray, np.ndarray]:
    """The sentences of normalised lines, and each one's line number. A line's end always ends a sentence."""
    scan = Scan(text)
    line_starts = _line_starts(scan)
    stops = scan.after(_STOPS)
    ends = _past_closers(scan, stops)
    spaced = scan.data[ends] == ord(" ")
    stops, ends = stops[spaced], ends[spaced]
    ends = ends[_ends_sentence(scan, stops, ends, abbreviations)]
    unspaced = _past_closers(scan, scan.after(_STOPS_WITHOUT_SPACE))
    unspaced = unspaced[scan.followed_by(unspaced, f"[^\\n{_STOPS_WITHOUT_SPACE}]")]
    cuts = np.sort(np.concatenate([line_starts, ends, unspaced]))

    # What only numbers a paragraph, such as `3.` or `Art. 12-bis.`, belongs to the sentence after it.
    label = matches(slices(scan.data, cuts), rf"^ ?\(*(?:{_HEADING} ?)?{_LABEL}\.$")
    return _pieces(scan, np.delete(cuts, np.flatnonzero(label) + 1), line_starts)


def split_lines(text: bytes) -> tuple[pa.StringArray, np.ndarray]:
    """The same for text that has one sentence a line."""
    scan = Scan(text)
    line_starts = _line_starts(scan)
    return _pieces(scan, line_starts, line_starts)


def unwrap(text: str) -> str:
    """One line for each paragraph, where blank lines part the paragraphs."""
    return "\n".join(paragraph.replace("\n", " ") for paragraph in re.split(r"\n\s*\n", text))


def _ends_sentence(
    scan: Scan, stops: np.ndarray, ends: np.ndarray, abbreviations: Sequence[str]
) -> np.ndarray:
    own = [re.escape(word.removesuffix(".")) for word in abbreviations]
    leading = rf"[^\L.][\L]|[^\L](?i:{'|'.join([*_LEADING, *own])})|[:;] {_LABEL}"
    trailing = rf"[^\L](?i:{'|'.join(_TRAILING)})|[\L]\.[\L]{{1,4}}"
    doubtful = scan.preceded_by(stops, rf"(?:{trailing})\.")
    possible = ~scan.preceded_by(stops, rf"(?:{leading})\.")

    capital = scan.followed_by(ends, rf" (?:[-–—•] )?{_QUOTES}[\p{{Lu}}\p{{Lt}}\p{{Lo}}]")
    opening = scan.followed_by(
        ends, rf" (?:(?:{'|'.join(_OPENING)}) \p{{Ll}}|(?:L|All|Nell)['’]\p{{Ll}}|E' )"
    )
    numbered = scan.followed_by(ends, rf" \(*{_NUMBER}[.)] {_QUOTES}\p{{Lu}}")
    # A short word before a number may be an abbreviation that no list has.
    numbered &= scan.preceded_by(stops, r"(?:[\L]{5}|[\d)àèéìòù])\.|[^.]")
    return possible & np.where(doubtful, opening, capital | numbered)


def _past_closers(scan: Scan, positions: np.ndarray) -> np.ndarray:
    positions = positions.copy()
    moving = np.flatnonzero(~np.isin(scan.data[positions], list(b" \n")))
    while len(moving):
        steps = sum(scan.holds(positions[moving], mark) * len(mark) for mark in map(str.encode, _CLOSERS))
        positions[moving] += steps
        moving = moving[steps > 0]
    return positions


def _line_starts(scan: Scan) -> np.ndarray:
    """With the end of the last line as well."""
    return scan.after("\n")[CONTEXT - 1 : -CONTEXT]


def _pieces(scan: Scan, cuts: np.ndarray, line_starts: np.ndarray) -> tuple[pa.StringArray, np.ndarray]:
    filled = scan.data[cuts[:-1]] != ord("\n")
    lines = np.searchsorted(line_starts, cuts[:-1][filled], side="right") - 1
    # A blank line goes with the piece before it, and is trimmed off.
    return pc.ascii_trim(slices(scan.data, np.append(cuts[:-1][filled], cuts[-1])), " \n"), lines
