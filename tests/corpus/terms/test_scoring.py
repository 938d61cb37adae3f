import csv
import random
import re
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer

from sarto.corpus.terms import counting, scoring
from sarto.corpus.terms.counting import PASSAGE, count_words
from tests.scored_corpus import OWN, domain_sentences, scored_corpus


def zipf_sentences(count, seed):
    draw = random.Random(seed)
    words = ["".join(random.Random(n).choices("abcdèfgHÜжλ", k=2 + n % 7)) for n in range(3000)]
    weights = [1 / rank for rank in range(1, len(words) + 1)]
    around = ["{}"] * 6 + ["{},", "({})", "{}.", "l'{}", "{}-{}", "«{}»", "{} 12", "x2{}", "{}/{}"]
    return [
        " ".join(draw.choice(around).format(*draw.choices(words, weights, k=2)) for _ in range(17))
        for _ in range(count)
    ]


def passages(sentences):
    chunks = " ".join(sentences).split()
    return [" ".join(chunks[start : start + PASSAGE]) for start in range(0, len(chunks), PASSAGE)]


@pytest.fixture(scope="module")
def train():
    return {"a": zipf_sentences(400, 1), "b": zipf_sentences(150, 2)}


@pytest.mark.parametrize("partition_bytes", [1 << 30, 5000])
def test_scores_equal_scikit_learns(tmp_path, monkeypatch, train, partition_bytes):
    monkeypatch.setattr(scoring, "_PARTITION_BYTES", partition_bytes)
    _, scored = scored_corpus(tmp_path, train, {"a": ["heldout words"]})
    stock = TfidfVectorizer(token_pattern=r"\b[^\W\d_]+\b", lowercase=False, sublinear_tf=True, norm=None)
    matrix = stock.fit_transform(passages(train["a"]) + passages(train["b"])).toarray()
    assert sorted(scored.table["word"].to_pylist()) == list(stock.get_feature_names_out())
    matrix = matrix[:, [stock.vocabulary_[word] for word in scored.table["word"].to_pylist()]]
    first = len(passages(train["a"]))
    for column, rows in {"score": matrix, "score.a": matrix[:first], "score.b": matrix[first:]}.items():
        np.testing.assert_allclose(scored.table[column].to_numpy(), rows.sum(0), rtol=1e-12)
    assert (np.diff(scored.table["score"].to_numpy()) <= 0).all()
    counts = Counter(re.findall(stock.token_pattern, " ".join(train["b"])))
    assert {row["word"]: row["count.b"] for row in scored.rows() if row["count.b"]} == counts


def test_a_short_list_is_the_head_of_the_full_one(tmp_path, monkeypatch, train):
    _, full = scored_corpus(tmp_path / "full", train)
    monkeypatch.setattr(scoring, "_PARTITION_BYTES", 5000)
    monkeypatch.setattr(scoring, "_LISTED", 100)
    _, short = scored_corpus(tmp_path / "short", train)
    assert short.table["word"] == full.table["word"][:100]
    assert short.record["distinct_words"] == len(full.table) > 100


def test_passages_run_on_across_batches_and_blocks(train, monkeypatch):
    texts = train["a"]
    whole, count = count_words([pa.array(texts)])
    batches = [pa.array(texts[start : start + 7]) for start in range(0, len(texts), 7)]
    monkeypatch.setattr(counting, "_BLOCK", 2 * PASSAGE)
    pieces, same = count_words(batches)
    whole, pieces = whole.sort_by("word"), pieces.sort_by("word")
    assert count == same == len(passages(texts))
    assert pieces.drop_columns("weight") == whole.drop_columns("weight")
    np.testing.assert_allclose(pieces["weight"].to_numpy(), whole["weight"].to_numpy())


def test_what_is_no_term_is_marked_with_its_reason(tmp_path):
    text = (
        "La ditta e la regione che non svolge attivita' di cui all'art. 3-ter della legge, titolo XIV, "
        "qualora la facoltà e l’indennità per un ammini- stratore (www.esempio.it, posta@esempio.it) "
        "sia in g20 da kg, bbis) il Consiglio in centottanta"
    )
    _, scored = scored_corpus(tmp_path, {"pa": [text] * 20 + ["ATTIVITA di facolta, leggeRegione"]})
    found = {row["word"]: row["left_out"] for row in scored.rows()}
    assert scored.record["languages"] == ["it"]
    terms = {word for word, reason in found.items() if reason is None}
    assert terms == {"ditta", "regione", "svolge", "legge", "titolo", "facoltà", "indennità", "Consiglio"}
    assert {found[word] for word in ("attivita", "ATTIVITA", "ter", "ammini", "stratore")} == {"fragment"}
    assert {found[word] for word in ("La", "della", "qualora")} == {"function word"}
    assert [found[word] for word in ("XIV", "art", "facolta", "kg")] == [
        "number",
        "abbreviation",
        "lacks its accent",
        "too short",
    ]
    assert found["bbis"] == found["centottanta"] == "number"
    assert found["leggeRegione"] == "words run together"
    assert not found.keys() & {"www", "esempio", "posta", "g20", "g", "3"}


def test_each_domain_may_have_its_own_language(tmp_path):
    texts = {"en": ["the research of the bank is however in the report"], "de": ["die Bank und der Bericht"]}
    _, scored = scored_corpus(tmp_path, texts)
    assert scored.record["languages"] == ["de", "en"]
    assert set(scored.terms_of("en")) == {"research", "bank", "report"}


def test_vowel_signs_and_joiners_stay_inside_words(tmp_path):
    words = ["ಕನ್ನಡ", "அரசாங்கம்", "അവന്\u200d"]
    _, scored = scored_corpus(tmp_path, {"d": [", ".join(words)]})
    assert sorted(scored.terms_of("d")) == sorted(words)


def test_a_corpus_without_words_gives_an_empty_list(tmp_path):
    _, scored = scored_corpus(tmp_path, {"numbers": ["12 34", "5/6"], "empty": []})
    assert len(scored.table) == 0
    assert scored.terms_of("empty") == []


def test_the_list_opens_in_a_spreadsheet(tmp_path):
    _, scored = scored_corpus(tmp_path, {name: [*domain_sentences(name, 50), "=SOMMA(A1)"] for name in OWN})
    with (tmp_path / "terms/terms.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["word"] for row in rows] == scored.table["word"].to_pylist()
    assert all(row["word"][0].isalpha() for row in rows)
    assert next(row for row in rows if row["word"] == "bonifico")["count.pa"] == "0"
