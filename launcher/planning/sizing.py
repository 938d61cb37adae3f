"""What stages take: of a site's resources, no more than they can use, and roughly what room on the disk."""

import math
import shutil
from collections.abc import Sequence
from pathlib import Path

from sarto.configs.errors import InputError
from sarto.configs.schema.site import Resources
from sarto.configs.units import format_bytes
from sarto.jobs.stages.kinds import KINDS, resource_class
from sarto.jobs.store.stage import Stage
from sarto.slurm.submit.request import Shape

_CPUS_PER_GPU = 2


def size_job(stages: Sequence[Stage], resources: Resources) -> Shape:
    classes = {KINDS[stage.kind].sized_by(stage) for stage in stages}
    width = max(KINDS[stage.kind].width(stage) for stage in stages)
    if "pretrain" in classes:
        return _ranks(width, resources)
    if "finetune" in classes:
        return _trials(stages, resources)
    cpus = min(resources.cpus_per_node or 1, width)
    # Corpus work uses no GPU. A site gives it one where an account can run no job without.
    return Shape(cpus_per_task=cpus, gpus_per_node=resources.gpus_per_node or 0)


def size_array(stage: Stage, resources: Resources) -> Shape | None:
    """Workers that do most of a stage ahead of its own job, where it has work for several nodes."""
    kind, nodes = KINDS[stage.kind], resources.nodes or 1
    if kind.layout != "array" or nodes < 2:
        return None
    cpus, gpus = resources.cpus_per_node or 1, resources.gpus_per_node or 0
    workers = min(nodes, math.ceil(kind.width(stage) / cpus))
    if kind.sized_by(stage) == "finetune":  # A worker runs one model, so it gets what one trial does.
        one = _trials([stage], resources)
        workers = min(nodes * max(1, gpus or cpus // one.cpus_per_task), kind.width(stage))
        cpus, gpus = one.cpus_per_task, one.gpus_per_node
    return Shape(cpus_per_task=cpus, gpus_per_node=gpus, workers=workers) if workers > 1 else None


def _ranks(most_ranks: int, resources: Resources) -> Shape:
    gpus = resources.gpus_per_node or 0
    most = gpus or resources.ranks_per_node or 1
    ranks = min(most, most_ranks)
    cpus = (
        max(1, resources.cpus_per_node // most) if resources.cpus_per_node else _CPUS_PER_GPU if gpus else 1
    )
    nodes = min(resources.nodes or 1, most_ranks // ranks)
    return Shape(nodes, ranks, cpus, gpus_per_node=ranks if gpus else 0)


def _trials(stages: Sequence[Stage], resources: Resources) -> Shape:
    """One task a node, with room for as many trials as can run at once."""
    trials = max(
        sum(KINDS[stage.kind].step(stage).together for stage in stages), *(stage.size for stage in stages)
    )
    on_cpus = resource_class(stages[0]) == "corpus"
    most_nodes, most_cpus, each = resources.nodes or 1, resources.cpus_per_node, resources.cpus_per_trial
    if not resources.gpus_per_node:
        cpus = most_cpus or each or 1
        # Cores change rounding. So a trial's are those that it has among all its peers, also when it is the
        # last one left, and it is better off with more on another node than with a share of this one.
        peers = max(stage.labels.get("peers", stage.size) for stage in stages)
        spread = (
            min(most_nodes, trials) if not each else min(most_nodes, math.ceil(trials / max(1, cpus // each)))
        )
        each = min(cpus, each or max(1, cpus // math.ceil(peers / most_nodes)))
        return Shape(spread, 1, each * min(cpus // each, math.ceil(trials / spread)), cpus_per_trial=each)
    share = resources.gpus_per_trial or 1
    per_gpu = math.floor(1 / share + 1e-9)
    slots = resources.gpus_per_node * per_gpu
    each = each or (max(1, most_cpus // slots) if most_cpus else _CPUS_PER_GPU)
    each = min(each, most_cpus or each)
    slots = min(slots, most_cpus // each) if most_cpus else slots
    nodes = min(most_nodes, math.ceil(trials / slots))
    slots = min(slots, math.ceil(trials / nodes))
    gpus = math.ceil(slots / per_gpu)
    return Shape(nodes, 1, slots * each, gpus, gpus_per_trial=0 if on_cpus else share, cpus_per_trial=each)


def estimate_disk(stages: Sequence[Stage]) -> int:
    """All that they keep, and the most that one needs meanwhile."""
    sizes = [[share * s.labels.get("bytes", 0) for share in KINDS[s.kind].disk_for(s)] for s in stages]
    return round(sum(kept for kept, _ in sizes) + max((meanwhile for _, meanwhile in sizes), default=0))


def free_disk(folder: Path) -> int:
    return shutil.disk_usage(next(path for path in (folder, *folder.parents) if path.exists())).free


def check_disk(stages: Sequence[Stage], folder: Path) -> None:
    if (needed := estimate_disk(stages)) > (free := free_disk(folder)):
        raise InputError(
            f"This work needs about {format_bytes(needed)}, but {folder} has {format_bytes(free)} free. "
            "Make room (`sarto gc` lists what no run uses), choose another --workspace, or add "
            "site.check_disk=false."
        )
