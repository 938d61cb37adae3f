from hypothesis import given, settings
from hypothesis import strategies as st

from sarto.jobs.tasks.passages import of_text
from sarto.jobs.tasks.words import unit_spans


def test_raw_text_is_cut_into_sentences_but_not_inside_a_citation_or_at_a_line_break():
    text = "Titolo\r\n\r\nVisto l'art. 3 del\nD.Lgs. n. 267.   Il Comune approva. 你好。北京"
    assert [" ".join(words) for words in of_text(text).words()] == [
        "Titolo",
        "Visto l ' art . 3 del D . Lgs . n . 267 .",
        "Il Comune approva .",
        "你 好 。",
        "北 京",
    ]


@settings(deadline=None, max_examples=150)
@given(st.text() | st.text(" \n\r\t\x00\x1c\x85\u00a0\u200d\u0301.。)Aa1😀"))
def test_every_unit_of_any_text_is_in_one_sentence(text):
    assert [place for sentence in of_text(text).sentences for place in sentence] == unit_spans(text)
