import json
import re

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from sarto.configs.errors import InputError, SartoError
from sarto.jobs.encoders.device import CPU, choose_device, choose_dtype
from sarto.jobs.encoders.loading import (
    length_limit,
    load_encoder,
    load_masked_lm,
    load_tokenizer,
    random_masked_lm,
    save_tokenizer,
)
from tests.tiny_models import FAMILIES, UNLISTED, WORDS, tiny_model


@pytest.mark.parametrize("family", sorted({*FAMILIES, *UNLISTED} - {"modernbert", "deberta-v2"}))
def test_the_length_limit_is_the_longest_input_that_the_stock_model_takes(tmp_path, family):
    """Those without a table of positions fail at no length."""
    model = load_masked_lm(tiny_model(tmp_path, family, max_length=20)).stock
    assert length_limit(tmp_path) == 20
    model(torch.full((1, 20), 9))
    with pytest.raises((IndexError, RuntimeError)):
        model(torch.full((1, 21), 9))


@pytest.mark.parametrize("family", FAMILIES)
def test_a_saved_tokenizer_is_the_same_and_names_no_path(tmp_path, family):
    tokenizer = load_tokenizer(tiny_model(tmp_path / "a", family))
    save_tokenizer(tokenizer, tiny_model(tmp_path / "b", family))
    text = " ".join(WORDS)
    assert len(tokenizer(text).input_ids) == len(WORDS) + 2
    assert load_tokenizer(tmp_path / "b")(text + " Zürich") == tokenizer(text + " Zürich")
    assert not any(str(tmp_path) in file.read_text() for file in (tmp_path / "b").glob("*.json"))


@pytest.mark.parametrize("family", FAMILIES)
def test_a_folder_without_a_vocabulary_is_refused(tmp_path, family):
    for file in tiny_model(tmp_path, family).glob("tokenizer*"):
        file.unlink()
    with pytest.raises(InputError, match=r"has no vocabulary|may lack a file"):
        load_tokenizer(tmp_path)


def keep_weights(folder, wanted):
    weights = load_file(folder / "model.safetensors")
    save_file({name: w for name, w in weights.items() if wanted(name)}, folder / "model.safetensors")


@pytest.mark.parametrize("family", [*FAMILIES, *UNLISTED])
@pytest.mark.parametrize("part", [r"layers?\.0\.", r"embeddings\.(LayerNorm|norm)"])
def test_a_model_that_lacks_encoder_weights_is_refused(tmp_path, family, part):
    keep_weights(tiny_model(tmp_path, family), lambda name: not re.search(part, name))
    for head in ("masked", "text"):
        with pytest.raises(InputError, match=f"weights are missing.*such as .*{part}"):
            load_encoder(tmp_path, head)


def test_weights_that_do_not_fit_the_config_are_refused(tmp_path):
    file = tiny_model(tmp_path) / "config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"vocab_size": 9999}))
    with pytest.raises(InputError, match=r"do not fit its config.json, such as .*word_embeddings"):
        load_masked_lm(tmp_path)


@pytest.mark.parametrize("family", [*FAMILIES, *UNLISTED])
def test_only_a_missing_head_is_warned_of(tmp_path, family, caplog):
    whole = load_masked_lm(tiny_model(tmp_path, family)).stock
    assert not caplog.records
    keep_weights(tmp_path, lambda name: name.startswith(f"{whole.base_model_prefix}."))
    headless = load_masked_lm(tmp_path).stock
    assert "no trained language-model head" in caplog.text
    torch.testing.assert_close(headless.base_model.state_dict(), whole.base_model.state_dict())


@pytest.mark.parametrize(
    ("family", "made_by"),
    [
        ("electra", "AutoModelForPreTraining"),
        ("mpnet", "AutoModel"),
        ("albert", "AutoModelForSequenceClassification"),
    ],
)
def test_an_encoder_with_another_head_or_none_becomes_a_masked_model_and_keeps_its_pooler(
    tmp_path, family, made_by, caplog
):
    getattr(transformers, made_by).from_pretrained(tiny_model(tmp_path, family)).save_pretrained(tmp_path)
    load_masked_lm(tmp_path).save_masked_lm(tmp_path / "out")
    assert "starts from random weights" in caplog.text
    assert not load_encoder(tmp_path / "out", "masked").drawn
    before, after = (
        transformers.AutoModel.from_pretrained(f).state_dict() for f in (tmp_path, tmp_path / "out")
    )
    torch.testing.assert_close(after, before)


@pytest.mark.parametrize(
    ("family", "expected"),
    [
        ("bert", {"position_emb": 3, "embeddings.LayerNorm": 3, "layer.0": 2, "layer.1": 1, "pooler": 0}),
        ("modernbert", {"tok_emb": 3, "layers.0": 2, "layers.1": 1, "final_norm": 0, "head.": 0}),
        ("deberta-v2", {"word_emb": 3, "rel_emb": 3, "layer.0": 2, "layer.1": 1, "classifier": 0}),
        ("albert", {"word_emb": 2, "mapping_in": 2, "layer_groups": 1, "pooler": 0}),
    ],
)
def test_depths_count_down_from_the_head(tmp_path, family, expected):
    encoder = load_encoder(tiny_model(tmp_path, family), "text")
    depths = {name: encoder.depths()[weight] for name, weight in encoder.stock.named_parameters()}
    for part, depth in expected.items():
        assert {own for name, own in depths.items() if part in name} == {depth}, part


def test_a_random_model_has_the_shape_of_the_folder_and_none_of_its_weights(tmp_path):
    stored = (
        load_masked_lm(tiny_model(tmp_path, "electra")).stock.electra.encoder.layer[1].output.dense.weight
    )
    torch.manual_seed(1)
    fresh = random_masked_lm(tmp_path, vocab_size=77)
    assert fresh.get_output_embeddings().weight.shape == (77, 16)
    assert (fresh.electra.encoder.layer[1].output.dense.weight != stored).all()


def test_a_tokenizer_that_frames_with_other_tokens_gets_them_as_cls_and_sep(tmp_path):
    file = tiny_model(tmp_path, "modernbert") / "tokenizer_config.json"
    file.write_text(file.read_text().replace("cls_token", "bos_token").replace("sep_token", "eos_token"))
    tokenizer = load_tokenizer(tmp_path)
    assert tokenizer("").input_ids == [tokenizer.cls_token_id, tokenizer.sep_token_id]


def test_weights_stored_in_half_precision_load_in_full(tmp_path):
    load_masked_lm(tiny_model(tmp_path / "a")).stock.half().save_pretrained(tmp_path / "b")
    assert load_masked_lm(tmp_path / "b").stock.dtype == torch.float32


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"model_type": "gpt2"}, "type 'gpt2', which the installed transformers does not open"),
        ({"model_type": "bert", "is_decoder": True}, "decoder"),
        ({"model_type": "bert", "position_embedding_type": "relative_key"}, "relative positions"),
    ],
)
def test_other_architectures_are_refused(tmp_path, config, message):
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(InputError, match=message):
        load_masked_lm(tmp_path)


def test_a_missing_gpu_is_an_error_and_not_the_cpu():
    with pytest.raises(SartoError, match="asked for GPUs, but torch finds"):
        choose_device(gpu=True, index=torch.cuda.device_count())


def test_fp16_is_refused_on_the_cpu():
    with pytest.raises(SartoError, match="needs a GPU"):
        choose_dtype("fp16", CPU)
