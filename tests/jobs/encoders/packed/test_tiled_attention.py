import numpy as np
import pytest
import torch

pytestmark = pytest.mark.gpu

GPU = torch.device("cuda", 0)


@pytest.fixture
def tiled():
    from sarto.jobs.encoders.packed import tiled_attention

    return tiled_attention


@pytest.mark.parametrize(
    ("dtype", "size", "p"),
    [
        (torch.bfloat16, 64, 0.1),
        (torch.bfloat16, 16, 0.0),
        (torch.float16, 64, 0.5),
        (torch.float16, 32, 0.1),
    ],
)
def test_result_and_gradient_equal_plain_attention(tiled, dtype, size, p):
    tiled.check(GPU, dtype, 3, size, p)


def test_the_check_notices_a_kernel_that_drops_other_weights(tiled, monkeypatch):
    launch = tiled._launch

    def without_dropout_in_one_kernel(kernel, longest, p, *tensors):
        launch(kernel, longest, 0.0 if kernel is tiled.kernels.query_gradients else p, *tensors)

    monkeypatch.setattr(tiled, "_launch", without_dropout_in_one_kernel)
    assert not tiled.usable(GPU, torch.bfloat16, 3, 64)


def test_heads_of_a_size_that_triton_refuses_are_left_to_torch(tiled, caplog):
    assert tiled.usable(GPU, torch.bfloat16, 3, 64)
    assert not tiled.usable(GPU, torch.bfloat16, 3, 24)
    assert "torch's kernel" in caplog.text


def test_each_head_drops_its_own_share_of_weights_and_the_same_seed_gives_the_same_bits(tiled):
    lengths = np.array([64, 50] * 20)
    bounds = torch.tensor(np.r_[0, lengths.cumsum()], dtype=torch.int32, device=GPU)
    qkv = torch.zeros(lengths.sum(), 3, 2, 64, device=GPU, dtype=torch.bfloat16)
    # With equal scores and one-hot values, the result is the attention matrix itself.
    qkv[:, 2] = torch.cat([torch.eye(64)[:n] for n in lengths])[:, None]
    kept, pairs = tiled.tiled_attention(qkv, bounds, 64, 0.25) != 0, (lengths**2).sum()
    assert kept.sum().item() / 2 / pairs == pytest.approx(0.75, abs=0.01)
    assert kept.all(1).sum().item() / pairs == pytest.approx(0.75**2, abs=0.01)

    def gradient():
        torch.manual_seed(0)
        inputs = torch.randn_like(qkv).requires_grad_()
        return torch.autograd.grad(tiled.tiled_attention(inputs, bounds, 64, 0.25).square().sum(), inputs)[0]

    assert torch.equal(gradient(), gradient())
