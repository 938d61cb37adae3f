import yaml

from sarto.configs.schema.site import Site
from sarto.launcher.site.draft import draft_for
from sarto.slurm.query.nodes import Node, Partition, Schedulable


def partition(name, gpus, default=False):
    """Two nodes of 64 cores, of which `CoreSpecCount` keeps four."""
    nodes = (
        Node(
            f"{name}{n}",
            "idle",
            True,
            64,
            0,
            256000,
            gpus,
            0,
            (),
            None,
            None,
            schedulable=Schedulable(60, 240000),
        )
        for n in (1, 2)
    )
    return Partition(name, default, "up", None, tuple(nodes))


def pretraining(*partitions):
    asked = Site.model_validate(yaml.safe_load(draft_for(partitions))).resources["pretrain"]
    return asked.partition, asked.nodes, asked.gpu_type, asked.gpus_per_node, asked.cpus_per_node


def test_a_draft_leaves_out_the_systems_cores():
    assert pretraining(partition("gpu", {"a100": 4})) == ("gpu", 2, None, 4, 60)


def test_mig_slices_are_not_counted_as_gpus_and_are_asked_for_only_where_there_is_nothing_else():
    sliced = partition("mig", {"1g.10gb": 6}, default=True)
    assert pretraining(sliced, partition("mixed", {"1g.10gb": 7, "a100": 3})) == ("mixed", 2, "a100", 3, 18)
    assert pretraining(sliced, partition("cpu", {})) == ("mig", 1, "1g.10gb", 1, 10)
