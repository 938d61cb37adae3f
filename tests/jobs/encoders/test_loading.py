import json

import pytest
import torch
from safetensors.torch import load_file, save_file

from sarto.configs.errors import InputError, SartoError
from sarto.jobs.encoders import families
from sarto.jobs.encoders.device import CPU, choose_device, choose_dtype
from sarto.jobs.encoders.loading import length_limit, load_masked_lm, load_tokenizer, save_tokenizer
from tests.tiny_models import FAMILIES, WORDS, tiny_model


@pytest.mark.parametrize("family", FAMILIES)
def test_the_length_limit_is_the_longest_input_that_the_stock_model_takes(tmp_path, family):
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
    with pytest.raises(InputError, match="has no vocabulary"):
        load_tokenizer(tmp_path)


def keep_weights(folder, wanted):
    weights = load_file(folder / "model.safetensors")
    save_file({name: w for name, w in weights.items() if wanted(name)}, folder / "model.safetensors")


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("part", ["layer.1.", "position_embeddings"])
def test_a_masked_model_that_lacks_encoder_weights_is_refused(tmp_path, family, part):
    keep_weights(tiny_model(tmp_path, family), lambda name: part not in name)
    with pytest.raises(InputError, match=f"weights are missing.*such as .*{part}"):
        load_masked_lm(tmp_path)


def test_a_new_family_is_refused_until_it_is_listed_and_then_needs_all_its_weights(tmp_path, monkeypatch):
    keep_weights(tiny_model(tmp_path, "modernbert"), lambda name: "layers.1." not in name)
    with pytest.raises(InputError, match="type 'modernbert'"):
        load_masked_lm(tmp_path)
    monkeypatch.setitem(families.FAMILIES, "modernbert", families.Family())
    with pytest.raises(InputError, match=r"weights are missing.*such as model\.layers\.1\."):
        load_masked_lm(tmp_path)


def test_weights_that_do_not_fit_the_config_are_refused(tmp_path):
    file = tiny_model(tmp_path) / "config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"vocab_size": 9999}))
    with pytest.raises(InputError, match=r"do not fit its config.json, such as .*word_embeddings"):
        load_masked_lm(tmp_path)


@pytest.mark.parametrize("family", FAMILIES)
def test_only_a_missing_head_is_warned_of(tmp_path, family, caplog):
    whole = load_masked_lm(tiny_model(tmp_path, family)).stock
    assert not caplog.records
    keep_weights(tmp_path, lambda name: name.startswith(f"{whole.base_model_prefix}."))
    headless = load_masked_lm(tmp_path).stock
    assert "no trained language-model head" in caplog.text
    torch.testing.assert_close(headless.base_model.state_dict(), whole.base_model.state_dict())


def test_weights_stored_in_half_precision_load_in_full(tmp_path):
    load_masked_lm(tiny_model(tmp_path / "a")).stock.half().save_pretrained(tmp_path / "b")
    assert load_masked_lm(tmp_path / "b").stock.dtype == torch.float32


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"model_type": "gpt2"}, "type 'gpt2'. Sarto can train: bert"),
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
