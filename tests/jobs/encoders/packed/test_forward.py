import numpy as np
import pytest
import torch
from torch.nn.utils.rnn import pad_sequence

from sarto.jobs.encoders.device import CPU, autocast
from sarto.jobs.encoders.loading import load_masked_lm
from sarto.jobs.encoders.packed.attention import BucketedAttention, FusedAttention, plan_attention
from sarto.jobs.encoders.packed.forward import encode
from sarto.jobs.encoders.packed.masked_head import masked_logits
from sarto.jobs.encoders.packed.packing import pack
from tests.tiny_models import FAMILIES, tiny_model

LENGTHS = (5, 64, 2, 17, 17, 40, 3, 63)


def sequences():
    draw = np.random.default_rng(0)
    return [draw.integers(8, 100, length) for length in LENGTHS]


def stock_logits(model):
    rows = [torch.from_numpy(ids) for ids in sequences()]
    ids = pad_sequence(rows, batch_first=True, padding_value=model.config.pad_token_id).to(model.device)
    real = ids != model.config.pad_token_id
    return model(input_ids=ids, attention_mask=real).logits[real]


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("wanted", [None, [0, 5, 69, 71], [210, 3, 3, 100]], ids=["all", "some", "unordered"])
def test_packed_outputs_and_gradients_equal_stock(tmp_path, family, wanted):
    model = load_masked_lm(tiny_model(tmp_path, family, dropout=0.0)).train()
    ours = masked_logits(model, encode(model.base_model, pack(sequences()), wanted))
    stock = stock_logits(model)[slice(None) if wanted is None else wanted]
    torch.testing.assert_close(ours, stock)
    gradients = [torch.autograd.grad(x.square().mean(), list(model.parameters())) for x in (ours, stock)]
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize("family", ["bert", "distilbert"])
def test_dropout_is_applied_where_stock_applies_it(tmp_path, family):
    """Each dropout alone, at a rate too small to drop anything and at one that drops everything."""
    model = load_masked_lm(tiny_model(tmp_path, family), attn_implementation="eager").train()
    modules = [module for module in model.modules() if isinstance(module, torch.nn.Dropout)]
    for chosen in modules:
        for module in modules:
            module.p = 1.0 if module is chosen else 1e-12
        ours = masked_logits(model, encode(model.base_model, pack(sequences())))
        torch.testing.assert_close(ours, stock_logits(model), atol=1e-4, rtol=1e-4)


def test_an_evaluated_model_has_no_dropout(tmp_path):
    model = load_masked_lm(tiny_model(tmp_path, dropout=0.5)).eval()
    ours = masked_logits(model, encode(model.base_model, pack(sequences())))
    torch.testing.assert_close(ours, stock_logits(model))


def test_wanting_nothing_gives_no_rows(tmp_path):
    model = load_masked_lm(tiny_model(tmp_path))
    assert encode(model.base_model, pack(sequences()), np.array([])).shape == (0, 32)


def test_one_long_text_does_not_pad_the_short_ones():
    lengths = np.array([500] + [10] * 31)
    plan = plan_attention(lengths, lengths, CPU, torch.float32, 64)
    assert len(plan.key_rows) == lengths.sum()


@pytest.mark.gpu
@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_packed_outputs_and_gradients_equal_stock_on_a_gpu(tmp_path, family, dtype):
    device = torch.device("cuda", 0)
    model = load_masked_lm(tiny_model(tmp_path, family, dropout=0.0)).to(device).train()
    wanted = np.array([0, 5, 6, 7, 100, 210])
    with autocast(device, dtype):
        ours = masked_logits(model, encode(model.base_model, pack(sequences(), device), wanted)).float()
    stock = stock_logits(model)[wanted]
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
