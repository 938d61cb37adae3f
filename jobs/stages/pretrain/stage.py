"""The pretrain stage. Every task of the job is one rank."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from sarto.configs.schema.pretrain import Pretrain
from sarto.jobs.ray_cluster.environment import folder_on_the_node
from sarto.jobs.runtime.context import Context
from sarto.slurm.in_job.allocation import Allocation

if TYPE_CHECKING:
    from sarto.jobs.stages.pretrain.ranks import Team


def run(context: Context[Pretrain]) -> None:
    with joined(context.allocation) as team:
        from sarto.jobs.stages.pretrain.training import pretrain

        pretrain(context, team)


@contextmanager
def joined(allocation: Allocation) -> Iterator["Team"]:
    """Make this process a rank. Import what trains only inside the block."""
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("sarto").setLevel(logging.INFO)
    os.environ.update(environment(allocation))
    # Only now: these libraries read the environment once.
    from sarto.jobs.stages.pretrain.ranks import join

    with join(allocation) as team:
        yield team


def environment(allocation: Allocation) -> dict[str, str]:
    """What torch and DeepSpeed must find in the environment. A site's own tuning is left as it is."""
    # Ranks hang on compiler caches that lie on a network disk, as the default ones in the home folder do.
    cache = folder_on_the_node() / f"torchinductor_{os.getuid()}"
    defaults = {
        "TORCHINDUCTOR_CACHE_DIR": str(cache),
        "TRITON_CACHE_DIR": str(cache / "triton"),
        "TORCHINDUCTOR_COMPILE_THREADS": str(min(allocation.cpus, 8)),
        # Each step allocates its gradients anew, and faulting them in by small pages is slow.
        "THP_MEM_ALLOC_ENABLE": "1",
    }
    if interface := allocation.interface or ("lo" if allocation.nodes == 1 else None):
        defaults |= {"GLOO_SOCKET_IFNAME": interface, "NCCL_SOCKET_IFNAME": f"={interface}"}
    return {name: os.environ.get(name, value) for name, value in defaults.items()} | {
        # Left to guess, DeepSpeed takes the CPU when it sees no GPU, and any GPU that it does see.
        "DS_ACCELERATOR": "cuda" if allocation.gpus_per_node else "cpu",
        "LOCAL_RANK": str(allocation.local_rank),
    }
