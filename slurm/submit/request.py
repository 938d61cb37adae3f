"""What one job asks for, as sbatch's options."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from sarto.configs.errors import InputError
from sarto.configs.units import format_memory
from sarto.slurm.query.settings import read_settings

if TYPE_CHECKING:
    from sarto.configs.schema.site import Resources, Site

_BINDING_GPUS = ("gpus-per-task", "gpu-bind", "ntasks-per-gpu", "tres-per-task", "tres-bind")


@dataclass(frozen=True)
class Shape:
    """A job's tasks and what each is given."""

    nodes: int = 1
    tasks_per_node: int = 1
    cpus_per_task: int = 1
    gpus_per_node: int = 0
    gpus_per_trial: float = 0
    cpus_per_trial: int = 1
    workers: int = 0
    """If not 0, the job is an array of this many jobs of one task."""

    @property
    def tasks(self) -> int:
        return self.nodes * self.tasks_per_node

    @property
    def gpus(self) -> int:
        """Of the job, or of each of an array's jobs."""
        return self.nodes * self.gpus_per_node


def warning_seconds(site: Site, resources: Resources) -> int:
    """Capped, or a short job would be warned as it starts. Slurm takes 65535 at most."""
    return max(1, min(site.warning, 65535, _minutes(resources.time) * 15 if resources.time else site.warning))


def sbatch_options(name: str, shape: Shape, resources: Resources, site: Site) -> dict[str, str | bool]:
    """By long name. `True` is an option without a value."""
    options: dict[str, object] = {
        "job-name": name,
        "account": resources.account,
        "partition": resources.partition,
        "qos": resources.qos,
        "constraint": resources.constraint,
        "reservation": resources.reservation,
        "mail-user": resources.mail_user,
        "mail-type": resources.mail_type or ("FAIL" if resources.mail_user else None),
        "nodes": shape.nodes,
        "ntasks-per-node": shape.tasks_per_node,
        "cpus-per-task": shape.cpus_per_task,
        "array": f"0-{shape.workers - 1}" if shape.workers else None,
        "time": _minutes(resources.time) if resources.time else None,
        "signal": f"USR2@{warning_seconds(site, resources)}",
        "requeue" if site.requeue else "no-requeue": True,
        "kill-on-invalid-dep": "yes",
    }
    memory = {"mem": resources.memory, "mem-per-cpu": resources.memory_per_cpu}
    if shape.gpus_per_node:
        # For the node, never for the task: NCCL fails when a rank cannot see its neighbours' devices.
        gpus = ":".join(filter(None, (resources.gpu_type, str(shape.gpus_per_node))))
        options[site.gpu_option] = f"gpu:{gpus}" if site.gpu_option == "gres" else gpus
        memory["mem-per-gpu"] = resources.memory_per_gpu
    options |= {option: format_memory(amount) for option, amount in memory.items() if amount is not None}
    options |= resources.sbatch
    return {
        option: True if value is True else str(value)
        for option, value in options.items()
        if value is not None and value is not False
    }


def check_options(options: Mapping[str, str | bool], shape: Shape) -> None:
    """Refuse what Slurm would accept, and the job would then fail of."""
    if shape.tasks_per_node > 1 or (shape.nodes > 1 and not shape.gpus_per_node):
        for name in _BINDING_GPUS:
            place, value = _given(options, name)
            if value and not value.endswith("none") and "gpu" in name + value:
                raise InputError(
                    f"{place} binds GPUs to single tasks, and NCCL fails when a rank cannot see its node's "
                    "other GPUs. Remove it, and ask for GPUs with `gpus_per_node`."
                )
    if "container-image" in options:
        raise InputError(
            "The site's `sbatch.container-image` would put the whole batch script in the container, where "
            "there is no `srun`. Move the `container-*` options from `sbatch` to `srun`."
        )
    if (asked := os.environ.get("SLURM_CLUSTERS", "")) == "all" or "," in asked:
        raise InputError(f"SLURM_CLUSTERS is {asked!r}, but a run's jobs must share a cluster. Name one.")
    for place, cluster in (_given(options, "clusters"), _given(options, "cluster")):
        if cluster and cluster != (own := asked or read_settings("scontrol")["ClusterName"]):
            raise InputError(
                f"{place} sends jobs to {cluster!r}, but Slurm's other commands ask {own!r}, so Sarto could "
                "not release, watch or cancel them. Remove it. To use another cluster, log in to it, or "
                "`export SLURM_CLUSTERS=NAME` for all `sarto` commands."
            )


def _given(options: Mapping[str, str | bool], name: str) -> tuple[str, str]:
    """Where an option comes from, and its value."""
    if name in options:
        return f"The site's `sbatch.{name}`", str(options[name])
    variable = f"SBATCH_{name.upper().replace('-', '_')}"
    return f"The variable {variable}", os.environ.get(variable, "")


def check_folder(folder: Path) -> None:
    """Slurm reads `%` and `\\` in a log's path as patterns, and a colon would split `PYTHONPATH`."""
    if unfit := next((c for c in str(folder) if c in "%\\:" or not c.isprintable()), None):
        raise InputError(
            f"Jobs cannot work in {str(folder)!r}, because its path holds {unfit!r}. "
            "Choose another folder with --workspace."
        )


def _minutes(seconds: int) -> int:
    return math.ceil(seconds / 60)
