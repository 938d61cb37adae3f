"""What each rank tries."""

import importlib
import os
import platform
import socket
import tempfile
from importlib.metadata import version

from sarto.configs.errors import SartoError
from sarto.configs.records import read_record, write_record
from sarto.jobs.encoders.cpu_features import has_bf16
from sarto.jobs.runtime.context import Context

_LIBRARIES = ("torch", "transformers", "deepspeed", "ray")


def run(context: Context) -> None:
    from sarto.jobs.stages.pretrain.stage import environment

    os.environ.update(environment(context.allocation))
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

    context.monitor.progress(1, 2, "checks", phase="collective")
    with join(context.allocation) as team:
        ones = torch.ones(2**20, device=team.device)
        torch.distributed.all_reduce(ones)
        if not (ones == team.size).all():
            raise SartoError(
                f"A sum over {team.size} ranks came out wrong. Tell the cluster's administrators."
            )
        device = torch.cuda.get_device_name(team.device) if team.device.type == "cuda" else "CPU"
        backend = torch.distributed.get_backend()
        team.wait()
    if team.leads:
        notes = sorted(context.out.glob("rank-*.json"))
        if len(notes) < team.size:
            raise SartoError(
                "Not all ranks' files can be seen. Put the workspace on a disk that nodes share."
            )
        summary = {"device": device, "backend": backend, "interface": context.allocation.interface}
        write_record(context.out / "doctor.json", {**summary, "ranks": [read_record(note) for note in notes]})


def _libraries(context: Context) -> dict[str, str]:
    for module in _LIBRARIES:
        context.monitor.progress(0, 2, "checks", phase=f"importing {module}")
        try:
            importlib.import_module(module)
        except Exception as error:
            raise SartoError(
                f"`import {module}` fails on the node: {error}. Install Sarto in the environment that the "
                "site's `python`, `setup` and `container` lead to."
            ) from error
    return {module: version(module) for module in _LIBRARIES}
