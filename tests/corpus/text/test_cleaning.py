import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sarto.corpus.text.cleaning import normalize, repair_accents


def test_invisible_characters_go_and_joiners_stay():
    text = "\ufeff citta\u0300\u00a0 e\tpro\u00advincia\x00 \r\nಕ್\u200dಷ ന്\u200cന\n   \nplain\n"
    assert normalize(text.encode(), "nfc") == ("città e provincia\nಕ್\u200dಷ ന്\u200cന\n\nplain\n".encode(), 2)


@pytest.mark.parametrize(
    ("form", "expected"), [("nfc", "ﬁné 1º"), ("nfkc", "finé 1o"), ("none", "ﬁne\u0301 1º")]
)
def test_the_unicode_form_is_a_choice(form, expected):
    assert normalize("ﬁne\u0301 1º\n".encode(), form)[0].decode() == f"{expected}\n"


@settings(max_examples=100, deadline=None, derandomize=True)
@given(
    st.lists(st.text("ae \t\u00a0\u0301\u0387´ºĳ…\u2028й", max_size=8), min_size=1),
    st.sampled_from(["nfc", "nfkc"]),
)
def test_the_fast_path_equals_normalising_each_line(lines, form):
    expected = [" ".join(unicodedata.normalize(form.upper(), line).split()) for line in lines]
    text, changed = normalize("".join(f"{line}\n" for line in lines).encode(), form)
    assert text.decode().split("\n")[:-1] == expected
    assert changed == sum(a != b for a, b in zip(lines, expected, strict=True))


@pytest.mark.parametrize(
    ("written", "repaired", "count"),
    [
        ("l'attivita' e' libera, perche' puo' piu' cosi'.", "l'attività è libera, perché può più così.", 6),
        ("E' l'AUTORITA' che c'e', ne' se' ne' cioe'", "È l'AUTORITÀ che c'è, né sé né cioè", 7),
        ("la societa’ e’ un’altra", "la società è un’altra", 2),
        ("un po' di un'altra, va' via, de' Medici, dell' atto", None, 0),
        ("per 'rifiuti' e ‘zona franca’ si intende", None, 0),
        ("il 'fondo' e' qui\n'aperta\ncitta'", "il 'fondo' è qui\n'aperta\ncittà", 2),
        ("nothing here", None, 0),
    ],
)
def test_apostrophes_become_accents_only_where_they_stand_for_one(written, repaired, count):
    text, done = repair_accents(f"{written}\n".encode())
    assert (text.decode(), done) == (f"{repaired or written}\n", count)
