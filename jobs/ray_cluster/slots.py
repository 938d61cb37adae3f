"""How a node is divided among trials."""

import math

from sarto.configs.errors import SartoError
from sarto.slurm.in_job.allocation import Allocation


def slots_per_node(allocation: Allocation) -> int:
    """How many trials fit on a node at once. Ray would wait for ever for a share that no node has."""
    slots = allocation.cpus // allocation.cpus_per_trial
    share, gpus = allocation.gpus_per_trial, allocation.gpus_per_node
    if share:
        # A fraction cannot be pieced together from the remainders of two GPUs.
        slots = min(slots, gpus * math.floor(1 / share + 1e-9) if share < 1 else gpus // math.ceil(share))
    if slots == 0:
        raise SartoError(
            f"a trial needs {allocation.cpus_per_trial} CPUs and {share:g} GPUs, but the job has "
            f"{allocation.cpus} CPUs and {gpus} GPUs a node. Lower `cpus_per_trial` or `gpus_per_trial`."
        )
    return slots
