"""What ModernBERT adds to `test_forward.py`, which takes every packed family."""

from contextlib import nullcontext

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from sarto.jobs.encoders.batch import MaskedBatch, batch_of
from sarto.jobs.encoders.device import autocast
from sarto.jobs.encoders.loading import length_limit, load_masked_lm
from sarto.jobs.encoders.packed import modernbert
from sarto.jobs.stages.base import fetch
from tests.jobs.encoders.packed.test_forward import batch, both_paths
from tests.jobs.stages.pretrain.reference import stock_loss
from tests.tiny_models import tiny_model

BIASES = {"attention_bias": True, "mlp_bias": True, "norm_bias": True, "decoder_bias": False}
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


def masked(*lengths):
    draw = np.random.default_rng(0)
    ids = draw.integers(8, 100, sum(lengths))
    places = np.flatnonzero(draw.random(len(ids)) < 0.15)
    return MaskedBatch(ids, np.array(lengths), places, draw.integers(8, 100, len(places)))


def assert_stock_loss_and_gradients(folder, given, device, watch=None):
    ours, plain = load_masked_lm(folder), load_masked_lm(folder).stock.to(device).train()
    with watch or nullcontext():
        loss = ours.masked_loss(torch.device(device), torch.float32).train()(given) / given.masked
        loss.backward()
    expected = stock_loss(plain, given)
    expected.backward()
    torch.testing.assert_close(loss, expected)
    torch.testing.assert_close(*({n: w.grad for n, w in m.named_parameters()} for m in (ours.stock, plain)))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    "settings", [{"layers": 3}, BIASES, {"local_attention": 1}, {"local_attention": 200}]
)
def test_loss_and_gradients_equal_stock(tmp_path, settings, library, device):
    """With the usual window of 8, the lengths lie on both sides of where a text is cut into blocks."""
    folder = tiny_model(tmp_path, "modernbert", dropout=0.0, **settings)
    assert_stock_loss_and_gradients(folder, masked(64, 5, 6, 16, 17, 2, 25, 63), device)


class Largest(TorchDispatchMode):
    """Of all tensors that are made."""

    size = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        parts = result if isinstance(result, tuple) else [result]
        self.size = max([self.size, *(part.numel() for part in parts if torch.is_tensor(part))])
        return result


@pytest.mark.slow
@pytest.mark.parametrize("device", DEVICES)
def test_8192_tokens_equal_stock_and_take_no_square_of_memory(tmp_path, device):
    shape = {"max_length": 8192, "local_attention": 128, "hidden": 16, "num_attention_heads": 1}
    folder = tiny_model(tmp_path, "modernbert", dropout=0.0, **shape)
    assert length_limit(folder) == 8192
    assert_stock_loss_and_gradients(folder, masked(8192), device, largest := Largest())
    assert 8192 < largest.size < 8192**2 / 30


def test_a_long_text_keeps_few_activations_and_draws_the_same_dropout(tmp_path, monkeypatch):
    encoder, kept, gradients = load_masked_lm(tiny_model(tmp_path, "modernbert", layers=6)), [], []
    for longest in (64, 63):
        monkeypatch.setattr(modernbert, "_LONGEST_KEPT", longest)
        torch.manual_seed(0)
        kept.append([])
        with torch.autograd.graph.saved_tensors_hooks(lambda x: kept[-1].append(x.numel()) or x, lambda x: x):
            encoder.stock.train()
            total = encoder.masked_logits(masked(64, 9)).square().mean()
        gradients.append(torch.autograd.grad(total, list(encoder.stock.parameters())))
    torch.testing.assert_close(*gradients)
    assert sum(kept[1]) < sum(kept[0]) / 5


def test_mean_pooling_equals_stock(tmp_path):
    encoders = both_paths(tiny_model(tmp_path, "modernbert", dropout=0.0, classifier_pooling="mean"), "text")
    outputs, weights = [e.text_logits(batch()) for e in encoders], list(encoders[0].stock.parameters())
    torch.testing.assert_close(*([x, *torch.autograd.grad(x.square().mean(), weights)] for x in outputs))


@pytest.mark.parametrize("part", ["embedding", "attention", "mlp", "classifier"])
def test_each_dropout_is_applied_where_stock_applies_it(tmp_path, part):
    """At a rate of one, neither path has anything left to chance."""
    folder = tiny_model(tmp_path, "modernbert", dropout=0.0, **{f"{part}_dropout": 1.0})
    packed, stock = both_paths(folder, "token", attn_implementation="eager")
    dropped = packed.token_logits(batch())
    torch.testing.assert_close(dropped, stock.token_logits(batch()))
    packed.stock.eval()
    assert not torch.allclose(dropped, packed.token_logits(batch()))


@pytest.mark.parametrize("device", DEVICES)
def test_bf16_is_near_stock_in_fp32(tmp_path, device):
    packed, stock = both_paths(tiny_model(tmp_path, "modernbert", dropout=0.0), "masked")
    packed.stock.to(device)
    with autocast(torch.device(device), torch.bfloat16):
        ours = packed.masked_logits(masked(64, 9))
    ours.float().sum().backward()
    expected = stock.masked_logits(masked(64, 9))
    assert (ours - expected).norm() < 0.03 * expected.norm()


@pytest.mark.slow
def test_the_real_model_gives_the_logits_of_transformers():
    from transformers import AutoTokenizer

    folder = fetch("answerdotai/ModernBERT-base")
    encoder, tokenizer = load_masked_lm(folder), AutoTokenizer.from_pretrained(folder)
    ids = tokenizer("It rained all day. " * 52 + "The capital of France is [MASK].").input_ids
    with torch.no_grad():
        ours = encoder.masked_logits(batch_of([ids], [[len(ids) - 3]]))[0]
        expected = encoder.stock(torch.tensor([ids])).logits[0, -3]
    assert len(ids) > 256
    assert tokenizer.decode(ours.argmax()) == " Paris"
    torch.testing.assert_close(ours, expected, atol=2e-3, rtol=0)
