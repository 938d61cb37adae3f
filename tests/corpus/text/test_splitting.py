import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sarto.corpus.text.cleaning import normalize
from sarto.corpus.text.splitting import split_lines, split_sentences, unwrap


def split(text, abbreviations=()):
    return split_sentences(f"{text}\n".encode(), abbreviations)[0].to_pylist()


@pytest.mark.parametrize(
    "sentences",
    [
        ["Si applica l'art. 3 del D.Lgs. n. 267/2000.", "Il Comune provvede."],
        ["Vale dall’art. 7, co. 2, lett. B, del D.P.R. 28 dicembre 2000, n. 445.", "Nulla osta."],
        ["Visto il D. Lgs. N. 50/2016 (in G.U. Serie Generale n. 91), si approva."],
        ["Così Cass. Civ., Sez. II, sent. n. 12 e Cons. Stato, sez. V, n. 4."],
        ["Firmano il dott. La Rosa, la Dott.ssa Verdi e l'avv. G. B. Neri.", "Poi si chiude."],
        ["Risponde ex art. 2043 c.c.", "Il danno va provato."],
        ["La Alfa S.p.A. Gestioni ha sede in via Roma."],
        ["Art. 12-bis. Il canone è annuo.", "2. Lo fissa l'art. 4.", "3-ter. Resta fermo il resto."],
        ["Servono: 1. Un documento; 2. Una foto."],
        ["Costa 1.250,50 euro, cioè il 3.5 per cento.", "È troppo?", "Sì!", "«Va bene.»", "Fine"],
        ["Disse (senza prove.) che era tardi... e uscì."],
        ["Mr. Smith met Dr. Jones, e.g. on Monday.", "They agreed."],
        ["यह पहला वाक्य है।", "यह दूसरा है।"],
        ["ಇದು ಮೊದಲನೆಯದು.", "ಇದು ಎರಡನೆಯದು."],
    ],
)
def test_sentences_are_found_and_citations_stay_whole(sentences):
    assert split(" ".join(sentences)) == sentences


def test_scripts_without_spaces_are_split_at_their_own_stops():
    assert split("今日は晴れ。「行こう！」彼は言った。") == ["今日は晴れ。", "「行こう！」", "彼は言った。"]


def test_a_user_can_add_abbreviations():
    text = "Äpfel bzw. Birnen sind da."
    assert len(split(text)) == 2
    assert split(text, ["bzw.", "(odd*"]) == [text]


def test_each_sentence_knows_its_line():
    text = b"\nPrima frase. Seconda frase.\n\n3.\nUltima\n\n"
    sentences, lines = split_sentences(text)
    assert sentences.to_pylist() == ["Prima frase.", "Seconda frase.", "3.", "Ultima"]
    assert lines.tolist() == [1, 1, 3, 4]
    sentences, lines = split_lines(text)
    assert sentences.to_pylist() == ["Prima frase. Seconda frase.", "3.", "Ultima"]
    assert lines.tolist() == [1, 3, 4]


def test_wrapped_lines_are_joined_up_to_a_blank_one():
    assert unwrap("una frase\nspezzata.\n \nAltra") == "una frase spezzata.\nAltra"


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from([*"aÈ1.?。»)' \n\t…", "art. ", ". Il ", "parola. 2. "])).map("".join))
def test_splitting_loses_nothing_and_gives_nothing_empty(text):
    sentences = split_sentences(normalize(f"{text}\n".encode(), "nfc")[0])[0].to_pylist()
    assert "".join("".join(sentences).split()) == "".join(text.split())
    assert all(sentence and sentence == sentence.strip() for sentence in sentences)
