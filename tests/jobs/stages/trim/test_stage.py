import pytest
import torch
from transformers import AutoModelForMaskedLM, AutoTokenizer

from benchmarks.old_camembert import write_old_camembert
from benchmarks.ready_corpus import write_corpus
from sarto.configs.errors import SartoError
from sarto.configs.records import read_record
from sarto.configs.schema.vocab import Trim
from sarto.jobs.encoders.loading import load_tokenizer
from sarto.jobs.runtime.context import Context
from sarto.jobs.stages.trim import stage
from tests.monitors import HeardByStatus
from tests.tiny_models import FAMILIES, UNLISTED, WORDS, sentences, tiny_model
from tests.tiny_tasks import classification_task

TRAIN, HELD_OUT = ["la banca paga il premio.", "Zuppa  (annuale), 267 😀"], ["rischio dell'ufficio"]
OTHER = [*sentences(20), " ".join(WORDS), "Città: 1/2!"]


@pytest.fixture(scope="module")
def texts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("texts")
    (folder / "corpus").mkdir()
    write_corpus(folder / "corpus", {"all": [TRAIN]}, {"all": [HELD_OUT]})
    return {"corpus.0": folder / "corpus", "task.0": classification_task(folder)[0]}


def trim(base, texts, scratch, **settings):
    context = Context(
        "trim",
        Trim(corpus="c", task="t", **settings),
        {**texts, "encoder": base},
        scratch,
        monitor=HeardByStatus(),
    )
    context.out.mkdir(parents=True)
    stage.run(context)
    return context.out


@pytest.fixture(scope="module", params=[*FAMILIES, *UNLISTED, "bert+untied", "old-bpe"])
def trimmed(request, texts, tmp_path_factory):
    folder, (family, _, untied) = tmp_path_factory.mktemp("trimmed"), request.param.partition("+")
    if family == "old-bpe":
        shape = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
        base = write_old_camembert(folder / "base", [*TRAIN, *HELD_OUT, *OTHER] * 5, "bpe", 200, **shape)
    else:
        base = tiny_model(folder / "base", family, tie_word_embeddings=not untied)
        model = AutoModelForMaskedLM.from_pretrained(base)
        for weight in (weight for weight in model.parameters() if weight.ndim == 1):
            torch.nn.init.normal_(weight)  # An output bias of zeros would hide a mistake.
        model.save_pretrained(base)
    return base, trim(base, texts, folder / "scratch")


def test_its_text_is_split_and_read_as_before(trimmed):
    old, new = load_tokenizer(trimmed[0]), AutoTokenizer.from_pretrained(trimmed[1])
    texts = [*TRAIN, *HELD_OUT, "che good e", f"la {old.mask_token} paga"]
    then, now = (own(texts, texts[::-1], padding=True, return_tensors="pt") for own in (old, new))
    assert [then.tokens(row) for row in range(len(texts))] == [now.tokens(row) for row in range(len(texts))]
    assert then.keys() == now.keys()
    assert new.special_tokens_map == old.special_tokens_map

    before, after = (AutoModelForMaskedLM.from_pretrained(folder) for folder in trimmed)
    rows = old.convert_tokens_to_ids(new.convert_ids_to_tokens(range(len(new))))
    real = now.attention_mask.bool()
    torch.testing.assert_close(after(**now).logits[real], before(**then).logits[real][:, rows])
    assert after.config.pad_token_id == new.pad_token_id
    record = read_record(trimmed[1] / "trim.json")
    assert record["tokens"] == {"before": len(old), "after": after.config.vocab_size}
    assert record["parameters"] == {"before": before.num_parameters(), "after": after.num_parameters()}


def test_other_text_is_spelt_in_smaller_pieces_and_decodes_as_before(trimmed):
    old, new = load_tokenizer(trimmed[0]), AutoTokenizer.from_pretrained(trimmed[1])
    assert new.batch_decode(new(OTHER).input_ids) == old.batch_decode(old(OTHER).input_ids)
    assert len(new.tokenize("la polizza")) > len(old.tokenize("la polizza"))


def test_romanised_text_is_kept_on_request(texts, tmp_path):
    """The task has the word мир."""
    base = tiny_model(tmp_path / "base")
    file = base / "tokenizer.json"
    file.write_text(file.read_text().replace('"polizza"', '"mir"'))
    for romanize in (False, True):
        out = trim(base, texts, tmp_path / str(romanize), romanize=romanize)
        assert (AutoTokenizer.from_pretrained(out).tokenize("mir") == ["mir"]) == romanize


def test_a_tokenizer_that_would_split_its_text_otherwise_fails_the_stage(texts, tmp_path, monkeypatch):
    monkeypatch.setattr(stage, "_used_ids", lambda *_: [])
    with pytest.raises(SartoError, match=r"'la banca paga il premio\.' would be split differently"):
        trim(tiny_model(tmp_path / "base"), texts, tmp_path / "scratch")
