import json

import pytest
import torch
from transformers import AutoModelForMaskedLM, AutoTokenizer

from benchmarks.ready_corpus import write_corpus
from sarto.configs.errors import InputError
from sarto.configs.records import read_record
from sarto.configs.schema.vocab import Scratch
from sarto.corpus.shards.folder import open_corpus
from sarto.jobs.runtime.context import Context
from sarto.jobs.stages.from_scratch import stage
from sarto.jobs.stages.from_scratch.report import shortfall
from tests.monitors import HeardByStatus
from tests.scored_corpus import domain_sentences
from tests.stage_files import published
from tests.tiny_models import FAMILIES, UNLISTED, tiny_model

TEXT = {domain: domain_sentences(domain, 100) for domain in ("pa", "bank")}
HELD_OUT = domain_sentences("pa", 10, seed=1)


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("corpus")
    write_corpus(folder, {domain: [texts] for domain, texts in TEXT.items()}, {"pa": [HELD_OUT]})
    return folder


def start(base, corpus, scratch, **settings):
    context = Context(
        "scratch",
        Scratch(corpus="c", **settings),
        {"encoder": base, "corpus": corpus},
        scratch,
        monitor=HeardByStatus(),
    )
    context.out.mkdir(parents=True)
    stage.run(context)
    return context.out


@pytest.mark.parametrize("family", [*FAMILIES, *UNLISTED])
def test_the_result_has_its_bases_shape_and_tokenizer_type_and_the_corpuss_words(family, corpus, tmp_path):
    base = tiny_model(tmp_path / "base", family)
    out = start(base, corpus, tmp_path / "scratch", vocab_size=600, seed=1)
    old, new = (AutoTokenizer.from_pretrained(folder) for folder in (base, out))
    assert type(new.backend_tokenizer.model) is type(old.backend_tokenizer.model)
    assert new.special_tokens_map == old.special_tokens_map
    assert new.batch_decode(new(HELD_OUT).input_ids) == old.batch_decode(old(HELD_OUT).input_ids)
    assert len(new.tokenize("la fideiussione")) <= 3 < len(old.tokenize("la fideiussione"))
    framed = [
        own.convert_ids_to_tokens(own("", "").input_ids + own(own.mask_token).input_ids) for own in (old, new)
    ]
    assert framed[0] == framed[1]

    before = AutoModelForMaskedLM.from_pretrained(base)
    after, loading = AutoModelForMaskedLM.from_pretrained(out, output_loading_info=True)
    assert not loading["missing_keys"]
    assert (after.config.vocab_size, after.config.pad_token_id) == (len(new), new.pad_token_id)
    for then, now in zip(before.parameters(), after.parameters(), strict=True):
        assert now.shape == then.shape or len(now) == len(new)
        assert now.ndim == 1 or not torch.equal(now, then)
    assert after(**new(HELD_OUT[:2], padding=True, return_tensors="pt")).logits.isfinite().all()
    record = read_record(out / "scratch.json")
    tokens = sum(len(new.tokenize(text)) for text in HELD_OUT)
    assert record["tokens_per_word"]["after"] == tokens / len(" ".join(HELD_OUT).split())
    assert f"only {len(new)} of 600 tokens" in shortfall(record)


@pytest.mark.parametrize(("family", "size"), [("bert", 120), ("roberta", 300), ("xlm-roberta", 64)])
def test_the_same_corpus_gives_the_same_bytes_and_the_size_asked_for(family, size, corpus, tmp_path):
    base = tiny_model(tmp_path / "base", family)
    first, *others = (start(base, corpus, tmp_path / str(n), vocab_size=size) for n in range(3))
    assert [published(other) == published(first) for other in others] == [True] * 2
    assert json.loads((first / "config.json").read_text())["vocab_size"] == size
    reseeded = published(start(base, corpus, tmp_path / "reseeded", vocab_size=size, seed=1))
    assert [name for name, content in published(first).items() if content != reseeded[name]] == [
        "model.safetensors"
    ]


def test_the_sample_is_of_the_size_asked_for_and_from_all_of_the_corpus(corpus, tmp_path):
    assert list(stage.sample(open_corpus(corpus).shards(), 0.125)) == [*TEXT["pa"], *TEXT["bank"]][::8]
    out = start(tiny_model(tmp_path / "base"), corpus, tmp_path / "scratch", sample_mb=0.005)
    size = sum(len(text.encode()) for texts in TEXT.values() for text in texts)
    assert read_record(out / "scratch.json")["sampled_share"] == pytest.approx(5000 / size)


def test_a_vocabulary_too_small_for_its_characters_is_refused(corpus, tmp_path):
    with pytest.raises(InputError, match="special tokens alone take 261"):
        start(tiny_model(tmp_path / "base", "roberta"), corpus, tmp_path / "scratch", vocab_size=200)
