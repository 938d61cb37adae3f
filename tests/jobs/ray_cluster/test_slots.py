import pytest

from sarto.configs.errors import SartoError
from sarto.jobs.ray_cluster.cluster import slots_per_node
from sarto.slurm.in_job.allocation import Allocation


@pytest.mark.parametrize(
    ("cpus", "gpus", "share", "slots"), [(8, 0, 0, 4), (64, 2, 0.4, 4), (4, 4, 1, 2), (64, 4, 2, 2)]
)
def test_a_node_holds_as_many_trials_as_its_scarcer_resource_allows(cpus, gpus, share, slots):
    allocation = Allocation(cpus=cpus, cpus_per_trial=2, gpus_per_node=gpus, gpus_per_trial=share)
    assert slots_per_node(allocation) == slots


def test_a_share_that_no_node_has_is_refused():
    with pytest.raises(SartoError, match="Lower `cpus_per_trial`"):
        slots_per_node(Allocation(cpus=2, cpus_per_trial=4))
