import pytest
import torch

from sarto.jobs.encoders.gradients import gradient_norm


def test_the_norm_is_exact_for_a_large_table_and_skips_weights_without_a_gradient():
    torch.manual_seed(0)
    table, bias, unused = torch.empty(30_000, 768), torch.empty(768), torch.empty(3)
    table.grad, bias.grad = torch.randn_like(table), 100 * torch.randn_like(bias)
    exact = (table.grad.double().square().sum() + bias.grad.double().square().sum()).sqrt()
    assert gradient_norm([table, bias, unused]).item() == pytest.approx(exact.item(), rel=1e-5)
