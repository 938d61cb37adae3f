"""The packed path against the stock one."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from sarto.jobs.encoders.batch import batch_of
from sarto.jobs.encoders.device import CPU, autocast
from sarto.jobs.encoders.loading import load_encoder, load_tokenizer
from sarto.jobs.encoders.packed.attention import BucketedAttention, FusedAttention, plan_attention
from sarto.jobs.encoders.packed.encoder import PackedEncoder
from sarto.jobs.encoders.stock import StockEncoder
from tests.tiny_models import FAMILIES, tiny_model

LENGTHS = (5, 64, 2, 17, 17, 40, 3, 63)
HEADS = {
    "hidden": "none",
    "masked_logits": "masked",
    "text_logits": "text",
    "pooler_logits": "text",
    "token_logits": "token",
}


def batch(places=None):
    """By default, each sequence is read at its first token."""
    draw = np.random.default_rng(0)
    firsts = batch_of([draw.integers(8, 100, length) for length in LENGTHS], [[0]] * len(LENGTHS))
    return firsts if places is None else replace(firsts, places=np.array(places, int))


def both_paths(folder, head, **options):
    """On the same weights, in training."""
    torch.manual_seed(0)
    packed = load_encoder(folder, head, **options)
    assert isinstance(packed, PackedEncoder)
    return packed, StockEncoder(packed.stock.train(), packed.family, folder, packed.drawn)


@pytest.fixture(scope="module", params=FAMILIES)
def folder(request, tmp_path_factory):
    return tiny_model(tmp_path_factory.mktemp(request.param), request.param, dropout=0.0)


@pytest.mark.parametrize(
    ("output", "places"),
    [
        *((output, None) for output in HEADS),
        ("token_logits", [0, 5, 69, 71]),
        ("masked_logits", range(sum(LENGTHS))),
        ("masked_logits", [210, 3, 3, 100]),
    ],
)
def test_outputs_and_gradients_equal_stock(folder, output, places, library):
    encoders = both_paths(folder, HEADS[output])
    outputs = [getattr(encoder, output)(batch(places)) for encoder in encoders]
    torch.testing.assert_close(*outputs)
    weights, targets = list(encoders[0].stock.parameters()), torch.arange(len(outputs[0])) % 2
    losses = [torch.nn.functional.cross_entropy(rows, targets) for rows in outputs]
    torch.testing.assert_close(*(torch.autograd.grad(loss, weights, allow_unused=True) for loss in losses))


def test_pairs_are_read_as_transformers_reads_them(folder):
    tokenizer = load_tokenizer(folder)
    pairs = ["la banca paga", "il film"], ["un premio", "is very good and bad"]
    given = tokenizer(*pairs, return_token_type_ids=True)
    encoders = both_paths(folder, "text")
    expected = encoders[0].stock(**tokenizer(*pairs, padding=True, return_tensors="pt")).logits
    for encoder in encoders:
        logits = encoder.text_logits(batch_of(given.input_ids, [[0], [0]], given.token_type_ids))
        torch.testing.assert_close(logits, expected)


@pytest.mark.parametrize("family", ["bert", "distilbert", "roberta"])
@pytest.mark.parametrize("output", ["masked_logits", "text_logits", "token_logits"])
def test_dropout_is_applied_where_stock_applies_it(tmp_path, family, output):
    """Each dropout alone, at a rate too small to drop anything and at one that drops everything."""
    encoders = both_paths(tiny_model(tmp_path, family), HEADS[output], attn_implementation="eager")
    modules = [module for module in encoders[0].stock.modules() if isinstance(module, torch.nn.Dropout)]
    given = batch(None if output == "text_logits" else range(sum(LENGTHS)))
    for chosen in modules:
        for module in modules:
            module.p = 1.0 if module is chosen else 1e-12
        torch.testing.assert_close(*(getattr(e, output)(given) for e in encoders), atol=1e-4, rtol=1e-4)


def test_a_head_that_drops_twice_draws_as_stock_does(tmp_path, monkeypatch):
    monkeypatch.setattr("sarto.jobs.encoders.stock._MOST_PADDING", {"cpu": 1000})  # One pass, one draw.
    folder, outputs = tiny_model(tmp_path, "roberta", dropout=0.0, classifier_dropout=0.5), []
    for encoder in both_paths(folder, "text"):
        torch.manual_seed(1)
        outputs.append(encoder.text_logits(batch()))
    torch.testing.assert_close(*outputs)


def test_an_evaluated_model_has_no_dropout(tmp_path):
    packed, stock = both_paths(tiny_model(tmp_path, dropout=0.5), "masked")
    packed.stock.eval()
    torch.testing.assert_close(packed.masked_logits(batch()), stock.masked_logits(batch()))


def test_wanting_nothing_gives_no_rows(tmp_path):
    assert [e.hidden(batch([])).shape for e in both_paths(tiny_model(tmp_path), "none")] == [(0, 32)] * 2


def test_one_long_text_does_not_pad_the_short_ones():
    lengths = np.array([500] + [10] * 31)
    plan = plan_attention(lengths, lengths, CPU, torch.float32, 64)
    assert len(plan.key_rows) == lengths.sum()


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_outputs_and_gradients_equal_stock_on_a_gpu(folder, dtype):
    device, given = torch.device("cuda", 0), batch([0, 5, 6, 7, 100, 210])
    packed, reference = both_paths(folder, "masked")
    model = packed.stock.to(device)
    with autocast(device, dtype):
        ours = packed.masked_logits(given).float()
    stock = reference.masked_logits(given)
    tolerance = 1e-4 if dtype == torch.float32 else 0.03
    assert (ours - stock).norm() < tolerance * stock.norm()
    gradients = [torch.autograd.grad(x.square().sum(), list(model.parameters())) for x in (ours, stock)]
    ours, stock = (torch.cat([part.flatten() for part in parts]) for parts in gradients)
    assert (ours - stock).norm() < tolerance * stock.norm()
    plan = plan_attention(np.array(LENGTHS), np.array(LENGTHS), device, dtype, 16)
    assert isinstance(plan, BucketedAttention if dtype == torch.float32 else FusedAttention)


@pytest.mark.gpu
def test_fused_attention_keeps_its_dropout_in_both_passes():
    device, lengths = torch.device("cuda", 0), np.array([64, 50] * 20)
    attend = plan_attention(lengths, lengths, device, torch.bfloat16, 64)
    zeros = torch.zeros(lengths.sum(), 1, 64, device=device, dtype=torch.bfloat16)
    # With equal scores and one-hot values, the result is the attention matrix itself.
    value = torch.cat([torch.eye(64)[:n] for n in lengths])[:, None].to(zeros).requires_grad_()
    weights = attend(zeros, zeros, value, 0.25)
    kept = (weights != 0).sum().item() / (lengths**2).sum()
    assert kept == pytest.approx(0.75, abs=0.01)
    weights.sum().backward()
    torch.testing.assert_close(value.grad[:64, 0, 0], weights[:64, 0].sum(0), atol=0.02, rtol=0)
