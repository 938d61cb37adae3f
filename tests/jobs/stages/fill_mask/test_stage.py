import json
from collections import Counter

import pytest
import torch
from transformers import AutoModel, AutoModelForMaskedLM, AutoTokenizer

from sarto.configs.errors import InputError
from sarto.configs.schema.vocab import FillMask
from sarto.corpus.terms.scored import open_terms
from sarto.jobs.runtime.context import Context
from sarto.jobs.runtime.monitor import Interrupted
from sarto.jobs.stages.fill_mask import stage
from sarto.jobs.stages.fill_mask.guessing import Guesser
from sarto.jobs.stages.fill_mask.questions import Question, draw_questions
from sarto.jobs.stages.fill_mask.record import Candidate
from tests.monitors import HeardByStatus, StopsAfter
from tests.scored_corpus import scored_corpus
from tests.tiny_models import FAMILIES, UNLISTED, WORDS, sentences, tiny_model, tiny_phobert

KS = [1, 10, 40]


def asking(text, word):
    return Question(text, text.index(word), text.index(word) + len(word))


def test_only_whole_words_after_a_space_are_asked_for():
    text = "Visto l'atto (nuovo) dell' attivita' del D.Lgs. n.3 covid19 decreto-legge città, ಕನ್ನಡ è."
    asked = {draw_questions([text], 1, seed)[0].word for seed in range(100)}
    assert asked == {"del", "città", "ಕನ್ನಡ", "è"}


def test_the_draw_depends_on_the_seed_and_not_on_the_order():
    texts = sorted(set(sentences(200)))
    drawn = draw_questions(texts, 30, 0)
    assert len({question.text for question in drawn}) == 30
    assert drawn == draw_questions(reversed(texts), 30, 0) != draw_questions(texts, 30, 1)
    assert {question.word for question in draw_questions(texts, 30, 0, {"banca", "atto"})} == {
        "banca",
        "atto",
    }


def test_top_k_counts_ranks_up_to_k_and_has_wilsons_interval():
    top = stage.top_k([1, 2, 3, 4, 9, None, None], 3)
    assert (top["hits"], top["accuracy"]) == (3, 3 / 7)
    assert top["interval"] == pytest.approx([0.15822, 0.74954], abs=1e-5)
    assert stage.top_k([None] * 7, 3)["interval"][0] == 0
    assert stage.top_k([1] * 7, 3)["interval"][1] == 1


@pytest.mark.parametrize("family", [*FAMILIES, *UNLISTED])
def test_one_mask_replaces_a_whole_word_and_candidates_equal_stock(family, tmp_path):
    guesser = Guesser(tiny_model(tmp_path, family))
    tokenizer, model = AutoTokenizer.from_pretrained(tmp_path), AutoModelForMaskedLM.from_pretrained(tmp_path)
    expected = tokenizer.encode("il comune banca, non paga")
    place = expected.index(tokenizer.encode("il banca")[-2])
    expected[place] = tokenizer.mask_token_id
    blank = guesser.blank(asking("il comune Zqxw, non paga", "Zqxw"))
    assert (blank.ids, blank.place) == (expected, place)

    best = model(torch.tensor([expected])).logits[0, place].softmax(-1).topk(5)
    _, candidates = guesser.guess([guesser.blank(asking("la legge", "legge")), blank], 5)
    assert [c["word"] for c in candidates] == [tokenizer.decode([id_]).strip() for id_ in best.indices]
    assert [c["probability"] for c in candidates] == pytest.approx(best.values.tolist(), rel=1e-4)

    for before, after in ((1, 200), (100, 100), (200, 0)):
        long = guesser.blank(asking("il " * before + "legge" + " non" * after, "legge"))
        assert len(long.ids) == 64
        assert [long.ids[i] for i in (0, long.place, -1)] == [expected[i] for i in (0, place, -1)]


def test_an_uncased_encoder_is_judged_on_its_own_spelling(small_model):
    candidates = [Candidate(word=word, probability=0.1) for word in ("##citta", "[UNK]", "citta")]
    guesser = Guesser(small_model)
    assert guesser.rank("Città", candidates) == 3
    assert guesser.rank("ಕನ್ನಡ", candidates) is None


def test_an_encoder_without_a_head_is_refused(tmp_path):
    AutoModel.from_pretrained(tiny_model(tmp_path)).save_pretrained(tmp_path)
    with pytest.raises(InputError, match="no trained language-model head"):
        Guesser(tmp_path)


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    held_out = [text.replace("polizza", "fideiussione") for text in sorted(set(sentences(120, seed=1)))]
    scored_corpus(
        folder, {"pa": sentences(100) + ["fideiussione"] * 500, "bare": sentences(9)}, {"pa": held_out}
    )
    encoders = {f"encoder.{n}": tiny_model(folder / name, name) for n, name in enumerate(("bert", "roberta"))}
    return {"corpus": folder / "corpus", "terms": folder / "terms", **encoders}, held_out


def run(inputs, scratch, monitor=None):
    settings = {"corpus": "c", "encoders": ["a", "b"], "k": KS, "sentences": 80, "domain_words": 6}
    context = Context("fill", FillMask(**settings), inputs, scratch, monitor=monitor or HeardByStatus())
    context.out.mkdir(parents=True, exist_ok=True)
    stage.run(context)
    return json.loads((context.out / "fill_mask.json").read_bytes())


def stock_hits(folder, questions):
    tokenizer, model = AutoTokenizer.from_pretrained(folder), AutoModelForMaskedLM.from_pretrained(folder)
    hits = Counter()
    for question in questions:
        ids = tokenizer(
            question.masked.replace("[MASK]", tokenizer.mask_token), return_tensors="pt"
        ).input_ids
        best = model(ids).logits[ids == tokenizer.mask_token_id][0].topk(max(KS)).indices
        words = [tokenizer.decode([id_]).strip() for id_ in best]
        hits.update(k for k in KS if question.word in words[:k])
    return [hits[k] for k in KS]


@pytest.mark.slow
def test_the_table_equals_a_plain_loop_over_stock_models(inputs, tmp_path):
    folders, held_out = inputs
    record = run(folders, tmp_path)
    ranked = open_terms(folders["terms"]).terms_of("pa")
    assert "fideiussione" in ranked[:6]
    random = draw_questions(held_out, 80, 0)
    kinds = {
        "random": random,
        "random_single": [question for question in random if question.word in WORDS],
        "domain": draw_questions(held_out, 80, 0, [word for word in ranked if word in WORDS][:6]),
    }
    assert len(kinds["random_single"]) < len(random) == 80
    assert len(record["scores"]) == 2 * 3 * 2
    for row in record["scores"]:
        questions = kinds[row["words"]] if row["domain"] == "pa" else []
        assert row["count"] == len(questions)
        hits = stock_hits(folders[f"encoder.{row['encoder']}"], questions)
        assert [top["hits"] for top in row["top"]] == hits
        assert row["top"][-1]["accuracy"] == (hits[-1] / len(questions) if questions else None)
    assert sum(row["top"][-1]["hits"] for row in record["scores"]) > 0
    (example,) = record["examples"]
    assert example["text"].replace("[MASK]", example["word"]) in held_out
    assert [len(own) for own in example["candidates"]] == [5, 5]


@pytest.mark.slow
def test_interrupted_equals_uninterrupted_also_with_damaged_answers(inputs, tmp_path, caplog):
    with pytest.raises(Interrupted):
        run(inputs[0], tmp_path / "a", StopsAfter(saves=1))
    written = (tmp_path / "a/answers-0.json").stat().st_mtime_ns
    assert run(inputs[0], tmp_path / "a") == (undisturbed := run(inputs[0], tmp_path / "b"))
    answers = tmp_path / "a/answers-1.json"
    answers.write_text(answers.read_text().replace('"rank": null', '"rank": 1'))
    assert run(inputs[0], tmp_path / "a") == undisturbed
    assert "answers-1.json or one of its files is damaged" in caplog.text
    assert (tmp_path / "a/answers-0.json").stat().st_mtime_ns == written


def test_a_corpus_with_nothing_held_out_is_refused(inputs, tmp_path):
    scored_corpus(tmp_path, {"pa": sentences(10)})
    with pytest.raises(InputError, match="Raise its `held_out`"):
        run({**inputs[0], "corpus": tmp_path / "corpus", "terms": tmp_path / "terms"}, tmp_path / "work")


def test_a_tokenizer_in_python_is_asked_as_transformers_would_ask_it(tmp_path):
    guesser = Guesser(tiny_phobert(tmp_path))
    tokenizer, model = AutoTokenizer.from_pretrained(tmp_path), AutoModelForMaskedLM.from_pretrained(tmp_path)
    expected = tokenizer.encode("il comune <mask> non paga")
    blank = guesser.blank(asking("il comune Zqxw non paga", "Zqxw"))
    assert [blank] == guesser.blanks("il comune [MASK] non paga")
    assert blank.ids == expected
    best = model(torch.tensor([expected])).logits[0, blank.place].topk(5).indices
    assert [c["word"] for c in next(guesser.guess([blank], 5))] == [tokenizer.decode([id_]) for id_ in best]
