import csv
import json

import pytest
import sentencepiece
import torch
from pydantic import ValidationError
from safetensors.torch import load_file
from transformers import AutoModelForMaskedLM, AutoTokenizer

from benchmarks.old_camembert import write_old_camembert
from sarto.configs.errors import InputError, SartoError
from sarto.configs.schema.vocab import Vocab
from sarto.jobs.encoders.loading import load_tokenizer
from sarto.jobs.runtime.context import Context
from sarto.jobs.stages.vocab import stage
from tests.scored_corpus import OWN, SHARED, domain_sentences, scored_corpus
from tests.tiny_models import FAMILIES, UNLISTED, WORDS, sentences, tiny_model

TERMS = {*SHARED, *OWN["pa"], *OWN["bank"]}
AWKWARD = [
    "la delibera, la deliberazione",
    "delibera",
    "(delibera) deliberare l'attività: sub-delibera.delibera",
    "  la  Delibera\tè 😀 deliberaж ಕನ್ನಡ",
]
OLD_TEXT = [*sentences(200), *["abcdefghijklmnopqrstuvwxyz D à 0267/ ' ,", "del de li ra zione to con"] * 20]
SHAPE = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    train = {name: [*domain_sentences(name, 100), "di rarissimo"] for name in OWN}
    scored_corpus(folder, train, {name: domain_sentences(name, 20, seed=1) + AWKWARD for name in OWN})
    return {"corpus": folder / "corpus", "terms": folder / "terms"}


def extend(base, inputs, scratch, **settings):
    context = Context("vocab", Vocab(corpus="c", **settings), {**inputs, "encoder": base}, scratch)
    context.out.mkdir(parents=True)
    stage.run(context)
    return context.out, json.loads((context.out / "new_terms.json").read_bytes())


def words(report):
    return [term["word"] for term in report["terms"]]


def make_base(folder, kind):
    if kind.startswith("old-"):
        write_old_camembert(folder, OLD_TEXT, kind.split("-")[1], 70, **SHAPE)
        if kind.endswith("-extra"):  # The second has no row in the weights.
            (folder / "added_tokens.json").write_text(json.dumps({"<law>": 75, "<act>": 76}))
        return folder
    family, _, variant = kind.partition("+")
    unbiased = {"decoder_bias": False} if variant == "unbiased" else {}
    tiny_model(folder, family, tie_word_embeddings=variant != "untied", **unbiased)
    model, tokenizer = AutoModelForMaskedLM.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)
    if variant == "extra":
        tokenizer.add_special_tokens({"extra_special_tokens": ["<law>", "<act>"]})
        model.resize_token_embeddings(len(tokenizer) + 3, mean_resizing=False)
    if not unbiased:
        torch.nn.init.normal_(model.get_output_embeddings().bias)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


@pytest.fixture(
    scope="module",
    params=[
        *FAMILIES,
        *UNLISTED,
        *("modernbert+untied", "modernbert+unbiased", "albert+untied", "deberta-v2+extra"),
        *("bert+untied", "roberta+untied", "bert+extra", "roberta+extra", "xlm-roberta+extra"),
        *("old-unigram", "old-bpe", "old-unigram-extra", "old-bpe-extra"),
    ],
)
def extended(request, inputs, tmp_path_factory):
    folder = tmp_path_factory.mktemp("extended")
    base = make_base(folder / "base", request.param)
    return base, *extend(base, inputs, folder / "scratch", new_terms=len(TERMS), ban=WORDS)


def test_each_term_is_one_new_token_and_old_ids_stay(extended):
    base, out, report = extended
    old, new = load_tokenizer(base), AutoTokenizer.from_pretrained(out)
    assert set(words(report)) == TERMS
    assert len(new) == len(old) + len(TERMS) == report["tokens"]["after"]
    assert old.get_vocab().items() <= new.get_vocab().items()
    assert new.special_tokens_map == old.special_tokens_map
    assert set(new.all_special_ids) == set(old.all_special_ids)
    for term in report["terms"]:
        for text in (f"la {term['word']}", f"la {term['word']}, di", f"la {term['word']})."):
            assert new.encode(text).count(term["id"]) == 1


def test_text_decodes_as_before_and_other_text_keeps_its_ids(extended):
    base, out, report = extended
    old, new = load_tokenizer(base), AutoTokenizer.from_pretrained(out)
    for text in AWKWARD:
        assert new.decode(new.encode(text)) == old.decode(old.encode(text))
    others = [*sentences(20, seed=5), f"la {old.mask_token}, <law> l'atto (nuovo), 267/2000"]
    assert new(others, others).data == old(others, others).data
    assert report["checked"] == {"split": "held_out", "sentences": 2 * (20 + len(AWKWARD))}
    assert report["tokens_per_word"]["all"]["after"] < report["tokens_per_word"]["all"]["before"]


def test_new_rows_are_the_mean_of_the_old_pieces(extended):
    base, out, report = extended
    tokenizer = load_tokenizer(base)
    old = AutoModelForMaskedLM.from_pretrained(base)
    new, info = AutoModelForMaskedLM.from_pretrained(out, output_loading_info=True)
    assert not info["missing_keys"]

    def tables(model):
        output = model.get_output_embeddings()
        return model.get_input_embeddings().weight, *output.parameters()

    kept = min(len(tokenizer), old.config.vocab_size)
    for before, after in zip(tables(old), tables(new), strict=True):
        assert len(after) == report["tokens"]["after"]
        assert torch.equal(after[:kept], before[:kept])
        for term in report["terms"]:
            pieces = tokenizer.encode(f"la {term['word']}")[len(tokenizer.encode("la")) - 1 : -1]
            torch.testing.assert_close(after[term["id"]], before[pieces].mean(0))
    assert report["parameters"] == {"before": old.num_parameters(), "after": new.num_parameters()}


def test_the_folder_holds_no_path_and_no_stale_vocabulary(extended):
    base, out, _ = extended
    assert {file.suffix for file in out.iterdir()} == {".json", ".csv", ".safetensors"}
    assert not any(str(base.parent) in file.read_text() for file in out.glob("*.json"))


def test_sentencepiece_bpe_is_split_as_sentencepiece_splits_it(tmp_path):
    base = write_old_camembert(tmp_path / "base", domain_sentences("pa", 300), "bpe", 120, **SHAPE)
    texts = domain_sentences("pa", 50, seed=3)
    truth = sentencepiece.SentencePieceProcessor(str(base / "sentencepiece.bpe.model")).encode(texts)
    expected = [[5, *(id_ + 4 for id_ in ids), 6] for ids in truth]
    assert load_tokenizer(base)(texts).input_ids == expected
    with pytest.raises(TypeError):  # Once transformers reads such a file, the workaround can go.
        AutoTokenizer.from_pretrained(base)


@pytest.mark.parametrize("kind", ["roberta", "xlm-roberta", "old-bpe"])
@pytest.mark.slow
def test_two_extensions_equal_one(kind, inputs, tmp_path):
    base = make_base(tmp_path / "base", kind)
    once, _ = extend(base, inputs, tmp_path / "once", new_terms=10)
    half, _ = extend(base, inputs, tmp_path / "half", new_terms=5)
    twice, _ = extend(half, inputs, tmp_path / "twice", new_terms=5)
    texts = domain_sentences("pa", 20) + domain_sentences("bank", 20)
    assert AutoTokenizer.from_pretrained(twice)(texts).data == AutoTokenizer.from_pretrained(once)(texts).data


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    return tiny_model(tmp_path_factory.mktemp("bert"))


def test_the_same_inputs_give_the_same_bytes(bert, inputs, tmp_path):
    first, second = (extend(bert, inputs, tmp_path / name, new_terms=5)[0] for name in "ab")
    assert {f.name: f.read_bytes() for f in first.iterdir()} == {
        f.name: f.read_bytes() for f in second.iterdir()
    }


def test_a_shortfall_is_explained_and_overlap_counts_the_added_terms(bert, inputs, tmp_path):
    _, report = extend(bert, inputs, tmp_path, new_terms=100)
    assert report["added"] == 15
    assert report["shortfall"].startswith("Only 15 of 100 terms")
    assert "too rare: 1" in report["shortfall"]
    assert report["overlap"] == [[12 / 15, 7 / 15], [7 / 15, 10 / 15]]
    assert report["exclusive"] == [5 / 15, 3 / 15]


def test_the_user_adds_and_bans_words(inputs, tmp_path):
    base = tiny_model(tmp_path / "base", "xlm-roberta")
    settings = {"new_terms": 16, "add": ["zuppa", "comune", "-zeta", "quindi"], "ban": ["DELIBERA"]}
    out, report = extend(base, inputs, tmp_path / "scratch", **settings)
    assert words(report)[:3] == ["zuppa", "-zeta", "quindi"]
    assert set(words(report)[3:]) == TERMS - {"delibera", "Delibera"}
    with (out / "new_terms.csv").open(encoding="utf-8-sig", newline="") as file:
        outcomes = {row["word"]: row["outcome"] for row in csv.DictReader(file)}
    assert [outcomes[word] for word in ("comune", "'-zeta", "Delibera")] == [
        "already a token",
        "added",
        "banned",
    ]


def test_a_word_that_cannot_be_a_token_is_refused(bert, inputs, tmp_path):
    with pytest.raises(InputError, match=r"vocab\.add: 'D\.Lgs\.' cannot be one token"):
        extend(bert, inputs, tmp_path, new_terms=3, add=["D.Lgs."])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"add": ["due parole"]}, "not one word"),
        ({"add": ["a", "b", "c"]}, "Raise `new_terms`"),
        ({"add": ["Atto"], "ban": ["atto"]}, "both `add` and `ban`"),
    ],
)
def test_word_lists_are_checked_before_any_work(settings, message):
    with pytest.raises(ValidationError, match=message):
        Vocab(corpus="c", new_terms=2, **settings)


@pytest.mark.slow
def test_a_real_uncased_encoder_gains_each_spelling_once_and_keeps_its_pooler(small_model, inputs, tmp_path):
    out, report = extend(small_model, inputs, tmp_path, new_terms=100)
    tokens = [term["token"] for term in report["terms"]]
    assert tokens.count("delibera") == 1
    assert AutoTokenizer.from_pretrained(out).tokenize("ATTIVITÀ") == ["attivita"]
    old, new = (load_file(folder / "model.safetensors") for folder in (small_model, out))
    assert torch.equal(new["bert.pooler.dense.weight"], old["bert.pooler.dense.weight"])


def test_a_term_that_would_damage_held_out_text_fails_the_stage(tmp_path):
    # `##aж` is the only piece with that letter, and is out of reach once `delibera` has taken the `a`.
    base = tiny_model(tmp_path / "base")
    spec = json.loads((base / "tokenizer.json").read_bytes())
    spec["model"]["vocab"]["##aж"] = spec["model"]["vocab"].pop("##Z")
    (base / "tokenizer.json").write_text(json.dumps(spec))
    scored_corpus(tmp_path, {"pa": ["delibera"] * 3}, {"pa": ["la deliberaж"]})
    inputs = {"corpus": tmp_path / "corpus", "terms": tmp_path / "terms"}
    with pytest.raises(SartoError, match=r"'deliberaж' would decode as '\[UNK\]'"):
        extend(base, inputs, tmp_path / "work", new_terms=1)


def test_training_text_is_checked_where_none_is_held_out(bert, tmp_path):
    scored_corpus(tmp_path, {"pa": domain_sentences("pa", 30)})
    inputs = {"corpus": tmp_path / "corpus", "terms": tmp_path / "terms"}
    assert extend(bert, inputs, tmp_path / "work", new_terms=2)[1]["checked"] == {
        "split": "train",
        "sentences": 30,
    }
