import weakref

import torch

from sarto.jobs.stages.pretrain.gradient_sum import GradientSum


def test_a_closed_sum_lets_go_of_the_weights():
    weight = torch.nn.Parameter(torch.zeros(3))
    GradientSum([weight], torch.float32).close()
    left = weakref.ref(weight)
    del weight
    assert left() is None
