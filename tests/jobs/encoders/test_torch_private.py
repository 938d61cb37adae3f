"""Each fails when torch changes the private interface that it uses."""

import pytest
import torch

from sarto.jobs.encoders.torch_private import clip_next_step, flash_attention, vary_rows, veto_next_step


def test_the_flash_operator_takes_its_arguments_in_the_order_given():
    arguments = torch.ops.aten._flash_attention_forward.default._schema.arguments
    assert [argument.name for argument in arguments if not argument.has_default_value()] == [
        *("query", "key", "value", "cum_seq_q", "cum_seq_k", "max_q", "max_k"),
        *("dropout_p", "is_causal", "return_debug_mask"),
    ]
    query, key = (torch.empty(rows, 2, 16, device="meta", dtype=torch.bfloat16) for rows in (3, 9))
    bounds = torch.empty(3, device="meta", dtype=torch.int32)
    assert flash_attention((query, key, key), (bounds, bounds), 5, 0.1).shape == query.shape


def test_one_graph_serves_any_number_of_rows():
    graphs = []
    double = torch.compile(lambda rows: 2 * rows, backend=lambda graph, _: graphs.append(graph) or graph)
    for count in (3, 5, 8):
        vary_rows(rows := torch.ones(count, 4), None)
        double(rows)
    assert len(graphs) == 1


@pytest.fixture
def adam():
    weight = torch.ones(4, requires_grad=True)
    weight.grad = torch.full((4,), 5.0)
    return weight, torch.optim.AdamW([weight], betas=(0.0, 0.9), fused=True)


@pytest.mark.parametrize(("limit", "seen"), [(2, 1), (50, 5), (0, 5)])
def test_the_fused_step_sees_the_clipped_gradient(adam, limit, seen):
    weight, optimizer = adam
    clip_next_step(optimizer, weight.grad.norm(), limit)
    optimizer.step()
    assert optimizer.state[weight]["exp_avg"].tolist() == pytest.approx([seen] * 4)


@pytest.mark.parametrize("veto", [True, False])
def test_a_vetoed_step_changes_nothing(adam, veto):
    weight, optimizer = adam
    veto_next_step(optimizer, torch.tensor(veto))
    optimizer.step()
    assert (weight.tolist() == [1] * 4, optimizer.state[weight]["step"].item()) == (veto, not veto)
