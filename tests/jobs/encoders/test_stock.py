"""The stock path's shortcuts against transformers on one text at a time."""

import numpy as np
import pytest
import torch

from sarto.configs.errors import InputError
from sarto.jobs.encoders import stock
from sarto.jobs.encoders.batch import batch_of
from sarto.jobs.encoders.loading import length_limit, load_encoder, load_masked_lm, load_tokenizer
from sarto.jobs.models.loading import load_predictor
from sarto.jobs.stages.base import fetch
from tests.tiny_models import UNLISTED, tiny_model, tiny_phobert
from tests.tiny_tasks import classification_task, fit

LENGTHS = (5, 64, 9, 17, 17, 40, 6, 63)
TEXTS = [np.random.default_rng(seed).integers(8, 100, length) for seed, length in enumerate(LENGTHS)]
READS = [[3, 1], [63], [], [0, 16], [2, 2], [7], [0], [5]]


def assert_as_one_by_one(encoder, output, reads=READS):
    model, given = encoder.stock, batch_of(TEXTS, reads)
    alone = [model(torch.from_numpy(ids)[None].to(model.device)).logits for ids in TEXTS]
    rows = alone if output == "text_logits" else [x[0, own] for x, own in zip(alone, reads, strict=True)]
    outcomes = (
        [x, *torch.autograd.grad(x.square().mean(), list(model.parameters()), materialize_grads=True)]
        for x in (getattr(encoder, output)(given), torch.cat(rows))
    )
    torch.testing.assert_close(*outcomes, atol=2e-5, rtol=1e-4)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("family", UNLISTED)
def test_each_head_gives_the_outputs_and_gradients_of_single_texts(tmp_path, monkeypatch, family, device):
    monkeypatch.setitem(stock._MOST_PADDING, device, 8)
    tiny_model(tmp_path, family, dropout=0.0)
    for head, reads in (("masked", READS), ("token", READS), ("text", [[0]] * len(TEXTS))):
        encoder = load_encoder(tmp_path, head)
        encoder.stock.to(device)
        assert_as_one_by_one(encoder, f"{head}_logits", reads)


@pytest.mark.parametrize("family", UNLISTED)
def test_a_long_text_pads_no_short_ones_and_the_output_layer_sees_masked_positions_only(tmp_path, family):
    encoder, looked_up, scored = load_masked_lm(tiny_model(tmp_path, family)), [], []
    encoder.stock.get_input_embeddings().register_forward_pre_hook(
        lambda _, x: looked_up.append(x[0].numel())
    )
    encoder.stock.get_output_embeddings().register_forward_pre_hook(lambda _, x: scored.append(x[0].shape[1]))
    encoder.masked_logits(batch_of([TEXTS[1], *[TEXTS[0]] * 40], [[1]] * 41))
    assert sum(looked_up) < 64 * 41 / 5
    assert sum(scored) == 41


@pytest.mark.parametrize("family", ["fnet", "convbert"])
def test_a_model_that_reads_its_padding_is_given_none(tmp_path, family):
    encoder = load_masked_lm(tiny_model(tmp_path, family, tokenizer="bert", dropout=0.0))
    assert not encoder.ignores_padding
    assert_as_one_by_one(encoder, "masked_logits")
    next(encoder.stock.parameters()).ds_id = 0  # As ZeRO 3 marks a weight.
    with pytest.raises(InputError, match="zero_stage"):
        encoder.masked_logits(batch_of(TEXTS, READS))


def test_a_head_that_reads_neighbours_is_given_whole_texts(tmp_path):
    encoder = load_masked_lm(tiny_model(tmp_path, "electra", dropout=0.0))
    encoder.stock.generator_predictions.register_forward_hook(lambda _module, _inputs, rows: rows.cumsum(1))
    assert_as_one_by_one(encoder.probed(masked=True), "masked_logits")


def test_a_model_that_needs_more_than_text_is_refused_with_its_reason(tmp_path):
    with pytest.raises(InputError, match=r"cannot be run on text alone.*language"):
        load_masked_lm(tiny_model(tmp_path, "xmod", tokenizer="bert"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "has_head"),
    [("albert/albert-base-v2", True), ("sentence-transformers/all-mpnet-base-v2", False)],
)
def test_real_models_take_both_shortcuts(name, has_head, caplog):
    folder = fetch(name)
    encoder, tokenizer = load_masked_lm(folder), load_tokenizer(folder)
    assert ("random weights" not in caplog.text) == has_head
    assert (length_limit(folder), encoder.ignores_padding, encoder.head_takes_rows) == (512, True, True)
    texts = tokenizer([f"The capital of France is {tokenizer.mask_token}.", "Yes."]).input_ids
    with torch.no_grad():
        ours = encoder.masked_logits(batch_of(texts, [[6], [1]]))
        expected = encoder.stock(torch.tensor(texts[:1])).logits[0, 6]
    torch.testing.assert_close(ours[0], expected, atol=1e-3, rtol=0)


@pytest.mark.slow
def test_a_model_with_a_tokenizer_in_python_is_fine_tuned_and_reloaded(tmp_path):
    fit(classification_task(tmp_path / "data")[0], tiny_phobert(tmp_path / "base"), tmp_path, epochs=1)
    assert load_tokenizer(tmp_path / "out").tokenize("la banca") == ["la", "banca"]
    assert load_predictor(tmp_path / "out", gpu=False).probabilities(["la good"]).shape == (1, 3)
