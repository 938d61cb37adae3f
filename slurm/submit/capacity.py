"""Which nodes could run a job, whether or not they are in service now."""

import re
from collections.abc import Mapping, Sequence

from sarto.configs.units import parse_memory
from sarto.slurm.query.fields import expand_hosts, parse_gpus
from sarto.slurm.query.nodes import Node, Partition

Options = Mapping[str, str | bool]


def eligible_nodes(options: Options, partitions: Sequence[Partition]) -> list[Node]:
    """For sbatch's `options`. A job runs within one partition, so this is of the one that has the most."""
    names = str(options.get("partition", "")).split(",")
    chosen = [p for p in partitions if p.name in names or (p.default and "partition" not in options)]
    excluded = expand_hosts(str(options.get("exclude", "")))
    fitting = ([n for n in p.nodes if n.name not in excluded and _fits(n, options)] for p in chosen)
    return max(fitting, key=len, default=[])


def _fits(node: Node, options: Options) -> bool:
    cpus = int(options["ntasks-per-node"]) * int(options["cpus-per-task"])
    gpus = parse_gpus(f"gpu:{options['gpus-per-node']}" if "gpus-per-node" in options else "")
    gpus |= parse_gpus(str(options.get("gres", "")))
    units = {"mem": 1, "mem-per-cpu": cpus, "mem-per-gpu": sum(gpus.values())}
    memory = max((_mebibytes(options[name]) * n for name, n in units.items() if name in options), default=0)
    has = {**node.gpus, "": sum(node.gpus.values())}
    return (
        cpus <= node.cpus
        and memory <= node.memory_mb
        and all(count <= has.get(kind, 0) for kind, count in gpus.items())
        and _has_features(node, str(options.get("constraint", "")))
    )


def _mebibytes(amount: str | bool) -> int:
    return int(amount) if str(amount).isdigit() else parse_memory(amount)


def _has_features(node: Node, constraint: str) -> bool:
    """Brackets, counts and parentheses are Slurm's to judge."""
    if not constraint or re.search(r"[\[(*]", constraint):
        return True
    return any(set(re.split("[&,]", either)) <= set(node.features) for either in constraint.split("|"))
