import math

import pytest
import torch

from sarto.jobs.encoders.optimizing import LossScale, gradient_norm, lr_schedule, named_schedule


def test_the_norm_is_exact_for_a_large_table_and_skips_weights_without_a_gradient():
    torch.manual_seed(0)
    table, bias, unused = torch.empty(30_000, 768), torch.empty(768), torch.empty(3)
    table.grad, bias.grad = torch.randn_like(table), 100 * torch.randn_like(bias)
    exact = (table.grad.double().square().sum() + bias.grad.double().square().sum()).sqrt()
    assert gradient_norm([table, bias, unused]).item() == pytest.approx(exact.item(), rel=1e-5)


@pytest.mark.parametrize(
    ("warmup_ratio", "shares"),
    [(0, [1, 3 / 4, 2 / 4, 1 / 4]), (0.3, [0, 1 / 2, 1, 1 / 2]), (1, [0, 1 / 4, 2 / 4, 3 / 4])],
)
def test_the_rate_rises_and_falls_in_straight_lines_in_any_order_of_asking(warmup_ratio, shares):
    rate = lr_schedule(4, warmup_ratio)
    assert [rate(step) for step in (3, 2, 1, 0)] == shares[::-1]


@pytest.mark.parametrize(
    ("name", "shares"),
    [("cosine", [1, 3 / 4, 1 / 4]), ("constant", [1, 1, 1]), ("wsd", [1, 1, 1 / 2])],
)
def test_each_schedule_warms_up_and_then_has_its_own_shape(name, shares):
    rate = named_schedule(name, 5, warmup=2, decay=2)
    assert [rate(step) for step in range(5)] == pytest.approx([0, 1 / 2, *shares])


def test_the_loss_scale_leaves_gradients_true_falls_on_overflow_and_rises_again():
    weight = torch.ones(3, requires_grad=True)
    scale = LossScale([weight], torch.float16)
    (2 * weight.sum() * scale.value).backward()
    assert weight.grad.tolist() == [2, 2, 2]
    assert (scale.must_repeat(math.inf, 999), scale.value) == (True, 2**15)
    assert (scale.must_repeat(1.0, 998), scale.value) == (False, 2**15)
    assert (scale.must_repeat(1.0, 999), scale.value) == (False, 2**16)
    assert [scale.must_repeat(math.nan, 0) for _ in range(17)] == [True] * 16 + [False]


def test_outside_fp16_nothing_is_scaled_and_the_norm_is_not_read():
    scale = LossScale([], torch.bfloat16)
    unreadable = torch.empty((), device="meta")
    assert (scale.must_repeat(unreadable, 999), scale.value) == (False, 1)
