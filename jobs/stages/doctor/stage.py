"""What each rank tries."""

import importlib
import os
import platform
import socket
import tempfile
from collections.abc import Callable
from dataclasses import replace
from importlib.metadata import version

from sarto.configs.errors import SartoError
from sarto.configs.records import read_record, write_record
from sarto.jobs.encoders.cpu_features import has_bf16
from sarto.jobs.ray_cluster.cluster import ray_cluster
from sarto.jobs.runtime.context import Context
from sarto.jobs.stages.doctor.network import measure_all_reduce, name_transport
from sarto.jobs.stages.doctor.torch_build import find_cards, misfit
from sarto.slurm.in_job.allocation import Allocation

_LIBRARIES = ("torch", "transformers", "deepspeed", "ray")


def run(context: Context) -> None:
    from sarto.jobs.stages.pretrain.stage import environment

    allocation, ray = context.allocation, None
    nccl_log = context.scratch / f"nccl-{allocation.rank}.log"
    os.environ.update(environment(allocation), NCCL_DEBUG="INFO", NCCL_DEBUG_FILE=str(nccl_log))
    found = {
        "host": socket.gethostname(),
        "python": platform.python_version(),
        "libraries": _libraries(context),
        "bf16": has_bf16(),
    }
    try:
        tempfile.TemporaryFile(dir=os.environ.get("TMPDIR")).close()
    except OSError as error:
        raise SartoError(f"The node's temporary folder is unusable ({error}). Set TMPDIR in `env`.") from None
    write_record(context.out / f"rank-{context.allocation.rank}.json", found)

    import torch

    from sarto.jobs.stages.pretrain.ranks import join

    for card in find_cards() if allocation.gpus_per_node else ():
        if problem := misfit(card, torch.version.cuda, torch.cuda.get_arch_list()):
            raise SartoError(problem)
    context.monitor.progress(1, 3, "checks", phase="collective")
    with join(allocation) as team:
        bandwidth = measure_all_reduce(team)
        device = torch.cuda.get_device_name(team.device) if team.device.type == "cuda" else "CPU"
        backend = torch.distributed.get_backend()
        team.wait()
    if allocation.local_rank == 0:
        context.monitor.progress(2, 3, "checks", phase="starting Ray")
        ray = _start_ray(context)
    if team.leads:
        notes = sorted(context.out.glob("rank-*.json"))
        if len(notes) < team.size:
            raise SartoError(
                "Not all ranks' files can be seen. Put the workspace on a disk that nodes share."
            )
        said = nccl_log.read_text(errors="replace") if nccl_log.exists() else ""
        summary = {
            "device": device,
            "backend": backend,
            "interface": allocation.interface,
            "bandwidth": bandwidth,
            "transport": name_transport(backend, said, allocation.nodes, os.environ),
            "ray": ray,
        }
        write_record(context.out / "doctor.json", {**summary, "ranks": [read_record(note) for note in notes]})


def _start_ray(context: Context) -> dict[str, int] | None:
    """As a sweep does, with one task a node. The first gets what the cluster has."""
    given = context.allocation
    on_a_node = given.ranks // given.nodes
    node = replace(given, rank=given.rank // on_a_node, ranks=given.nodes, cpus=given.cpus * on_a_node)
    with ray_cluster(node, context.monitor, None if node.rank else _try_ray) as messages:
        return next(messages, None)


def _try_ray(allocation: Allocation, tell: Callable[[object], None]) -> None:
    import ray

    worker = ray.remote(num_gpus=min(1, allocation.gpus_per_node))(lambda: None)
    ray.get(worker.remote())
    tell({"nodes": len(ray.nodes()), "gpus": round(ray.cluster_resources().get("GPU", 0))})


def _libraries(context: Context) -> dict[str, str]:
    for module in _LIBRARIES:
        context.monitor.progress(0, 3, "checks", phase=f"importing {module}")
        try:
            importlib.import_module(module)
        except Exception as error:
            raise SartoError(
                f"`import {module}` fails on the node: {error}. Install Sarto in the environment that the "
                "site's `python`, `setup` and `container` lead to."
            ) from error
    return {module: version(module) for module in _LIBRARIES}
