import pytest
import torch

from sarto.jobs.encoders.packed.dropout import dropout


@pytest.fixture(params=["plain", "traced", pytest.param("compiled", marks=pytest.mark.gpu)])
def drop(request):
    """Dropout at 0.1, and ones to apply it to."""
    device = "cuda" if request.param == "compiled" else "cpu"
    backend = {"traced": "eager", "compiled": "inductor"}.get(request.param)
    function = torch.compile(dropout, backend=backend, fullgraph=True) if backend else dropout
    torch.manual_seed(1)
    return lambda values: function(values, 0.1), torch.ones(999, 1001, device=device, requires_grad=True)


def share(mask):
    return mask.float().mean().item()


def test_dropout_drops_its_share_keeps_the_mean_and_follows_the_seed(drop):
    function, values = drop
    first, second = function(values), function(values)
    assert share(first == 0) == pytest.approx(0.1, abs=0.002)
    assert share((first == 0) & (second == 0)) == pytest.approx(0.01, abs=0.001)
    assert first.mean().item() == pytest.approx(1, abs=0.002)
    assert torch.equal(torch.autograd.grad(first.sum(), values)[0], first)
    torch.manual_seed(1)
    assert torch.equal(function(values), first)


def test_rows_and_columns_are_dropped_as_by_independent_draws(drop):
    function, values = drop
    dropped = (function(values) == 0).double()
    for lines in (dropped, dropped.T):
        count = lines.shape[1]
        assert lines.sum(1).var().item() == pytest.approx(count * 0.1 * 0.9, rel=0.2)
        correlations = torch.corrcoef(lines).fill_diagonal_(0)
        assert correlations.std().item() == pytest.approx(count**-0.5, rel=0.02)
        assert correlations.abs().max() < 7 * count**-0.5
    corners = dropped[:-1, :-1] * dropped[1:, :-1] * dropped[:-1, 1:] * dropped[1:, 1:]
    assert corners.mean().item() == pytest.approx(0.1**4, rel=0.4)
