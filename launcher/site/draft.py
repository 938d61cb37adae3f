"""A site file to start from, drafted from what `sinfo` shows."""

import json
from collections import Counter
from collections.abc import Sequence

from sarto.configs.units import format_duration, format_memory
from sarto.launcher.terminal import say
from sarto.slurm.commands import SlurmError
from sarto.slurm.query.fields import is_mig
from sarto.slurm.query.nodes import Node, Partition, list_partitions, read_schedulable, with_schedulable

_A_DAY = 86400
_SHARE_OF_MEMORY = 0.9

_TEMPLATE = """\
# {origin}
# Try it with `sarto doctor --site FILE`. As ~/.config/sarto/sites/default.yaml it needs no --site.
backend: slurm
# account: my-project
# qos: normal
# mail_user: me@example.org
# setup: [module load cuda]                       # Shell lines at the start of each job.
# container: [apptainer, exec, --nv, /images/sarto.sif]
# budget: 500                                     # GPU hours for each run.
# interface: ib0                                  # The network between nodes.
# requeue: false                                  # Where requeueing is forbidden.

resources:        # Upper limits. A job asks only for what it can use.
  corpus: {corpus}
  pretrain: {pretrain}
  finetune: {finetune}
"""

_EXAMPLE = {
    "origin": "An example. Run `sarto init site` on a login node to draft one for that cluster.",
    "corpus": "{partition: cpu, cpus_per_node: 32, memory: 64G, time: 2h}",
    "pretrain": "{partition: gpu, nodes: 2, gpus_per_node: 4, cpus_per_node: 16, memory: 128G, time: 24h}",
    "finetune": "{partition: gpu, gpus_per_node: 4, cpus_per_node: 16, gpus_per_trial: 0.5, time: 4h}",
}


def draft_site() -> str:
    try:
        return draft_for(with_schedulable(list_partitions(), read_schedulable()))
    except SlurmError as error:
        say(f"warning: this is only an example. {error}", "yellow")
        return draft_for([])


def draft_for(partitions: Sequence[Partition]) -> str:
    if not (usable := [partition for partition in partitions if partition.state == "up" and partition.nodes]):
        return _TEMPLATE.format(**_EXAMPLE)
    for_cpus = max(usable, key=lambda p: (not _typical(p).gpus, p.default, len(p.nodes)))
    for_gpus = max(usable, key=_suits_training)
    return _TEMPLATE.format(
        origin="Drafted from sinfo, which shows: " + "; ".join(map(_describe, usable)) + ".",
        corpus=_resources(for_cpus, nodes=1, gpus=False, time=_A_DAY // 6),
        pretrain=_resources(for_gpus, nodes=2, gpus=True, time=_A_DAY),
        finetune=_resources(for_gpus, nodes=1, gpus=True, time=_A_DAY // 3),
    )


def _suits_training(partition: Partition) -> tuple[bool, bool, bool, int]:
    gpus = _typical(partition).gpus
    return not all(map(is_mig, gpus)), bool(gpus), partition.default, len(partition.nodes)


def _gpus_to_ask_for(node: Node) -> tuple[str, int]:
    """The commonest type of whole GPU. Failing that, one MIG slice: NCCL cannot connect several."""
    kind = max(node.gpus, key=lambda kind: (not is_mig(kind), node.gpus[kind]), default="")
    return kind, 1 if is_mig(kind) else node.gpus.get(kind, 0)


def _typical(partition: Partition) -> Node:
    def build(node: Node) -> tuple[int, int, int]:
        return node.cpus, node.memory_mb, sum(node.gpus.values())

    [(commonest, _)] = Counter(map(build, partition.nodes)).most_common(1)
    return next(node for node in partition.nodes if build(node) == commonest)


def _describe(partition: Partition) -> str:
    node = _typical(partition)
    gpus = "".join(f", {count} {kind or 'GPUs'}" for kind, count in node.gpus.items())
    return json.dumps(f"{partition.name} ({len(partition.nodes)} nodes of {node.cpus} cores{gpus})")[1:-1]


def _resources(partition: Partition, nodes: int, gpus: bool, time: int) -> str:
    node = _typical(partition)
    kind, count = _gpus_to_ask_for(node) if gpus else ("", 0)
    cpus, memory_mb = node.for_jobs
    mebibytes = int(memory_mb * _SHARE_OF_MEMORY / cpus / 100) * 100
    if count:
        cpus = max(count, cpus * count // sum(node.gpus.values()))
    settings = {
        "partition": json.dumps(partition.name),
        "nodes": 1 if is_mig(kind) else min(nodes, len(partition.nodes)),
        "gpus_per_node": count,
        "gpu_type": json.dumps(kind) if kind and (len(node.gpus) > 1 or is_mig(kind)) else None,
        "cpus_per_node": cpus if gpus else min(cpus, 32),
        # By the core, so that a small job leaves room for others. Where memory is not scheduled, it is 0.
        "memory_per_cpu": format_memory(mebibytes) if mebibytes else None,
        "time": format_duration(min(time, partition.time_limit or time)),
    }
    return "{" + ", ".join(f"{name}: {value}" for name, value in settings.items() if value) + "}"
