from types import SimpleNamespace

import pytest

from sarto.slurm.submit.capacity import eligible_nodes


def node(name, cpus=8, memory_mb=16384, features=(), **gpus):
    return SimpleNamespace(name=name, cpus=cpus, memory_mb=memory_mb, features=features, gpus=gpus)


PARTITIONS = [
    SimpleNamespace(name="cpu", default=True, nodes=[node("c1"), node("c2", 64, 65536, ("amd", "ib"))]),
    SimpleNamespace(name="gpu", default=False, nodes=[node("g1", v100=2), node("g2", a100=4), node("g3")]),
]


@pytest.mark.parametrize(
    ("options", "names"),
    [
        ({}, "c1 c2"),
        ({"ntasks-per-node": "4", "cpus-per-task": "4"}, "c2"),
        ({"cpus-per-task": "4", "mem-per-cpu": "5G"}, "c2"),
        ({"mem": "70000"}, ""),
        ({"constraint": "intel|amd&ib"}, "c2"),
        ({"partition": "cpu,gpu", "exclude": "c1,g2"}, "g1 g3"),
        ({"partition": "gpu", "gres": "gpu:2"}, "g1 g2"),
        ({"partition": "gpu", "gpus-per-node": "v100:2"}, "g1"),
    ],
)
def test_a_node_is_eligible_where_it_has_all_that_is_asked_for(options, names):
    asked = {"ntasks-per-node": "1", "cpus-per-task": "1", **options}
    assert [node.name for node in eligible_nodes(asked, PARTITIONS)] == names.split()
