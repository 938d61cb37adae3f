import pyarrow as pa
import pytest

from sarto.corpus.overlap.task_texts import TaskNgrams
from sarto.corpus.overlap.words import hash_words

LONG = "uno due tre quattro cinque sei sette otto nove dieci undici dodici tredici quattordici quindici"
TEXTS = [LONG, "il canone annuo è fissato dal comune con delibera", "Perche\u0301 no?\nVa be\xadne", "", "😀"]


def words(first, last):
    return " ".join(LONG.split()[first - 1 : last])


@pytest.mark.parametrize(
    ("sentences", "overlapping", "texts"),
    [
        ([f"Prima {words(2, 14)} poi.", "Altro."], [0], [0]),
        ([f"Prima {words(2, 13)} poi."], [], []),
        (["Altro.", f"{words(1, 6)}.", f"{words(7, 13).title()} e via.", "Altro."], [1, 2], [0]),
        (["Dunque IL CANONE annuo e' fissato dal Comune, con delibera 3."], [0], [1]),
        (["Il canone annuo è fissato dal comune con"], [], []),
        (["Altro.", "Perché no?", "Va bene."], [1, 2], [2]),
        (["Ma perché no?", "Va bene.", "Perché no?", "Va bene così."], [], []),
        (["😀", "…"], [], []),
        ([], [], []),
    ],
)
def test_thirteen_words_or_a_whole_shorter_text_overlap(sentences, overlapping, texts):
    ngrams = TaskNgrams.of(TEXTS, "nfc")
    flags, shared = ngrams.find(hash_words([pa.array(sentences, pa.string())]))
    assert flags.tolist() == [row in overlapping for row in range(len(sentences))]
    assert ngrams.texts_with([shared]).tolist() == texts
