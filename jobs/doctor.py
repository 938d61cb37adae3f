"""The job of `sarto doctor`: each rank tries what pretraining will need."""

import importlib
import os
import platform
import socket
import tempfile
from importlib.metadata import version

from sarto.configs.errors import SartoError
from sarto.configs.records import read_record, write_record
from sarto.jobs.work import Work

_LIBRARIES = ("torch", "transformers", "deepspeed", "ray")


def run(work: Work) -> None:
    from sarto.jobs.pretrain.stage import environment

    os.environ.update(environment(work.allocation))
    found = {"host": socket.gethostname(), "python": platform.python_version(), "libraries": _libraries(work)}
    try:
        tempfile.TemporaryFile(dir=os.environ.get("TMPDIR")).close()
    except OSError as error:
        raise SartoError(f"The node's temporary folder is unusable ({error}). Set TMPDIR in `env`.") from None
    write_record(work.out / f"rank-{work.allocation.rank}.json", found)

    import torch

    from sarto.jobs.pretrain.ranks import join

    work.monitor.progress(1, 2, "checks", phase="collective")
    with join(work.allocation) as team:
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
        notes = sorted(work.out.glob("rank-*.json"))
        if len(notes) < team.size:
            raise SartoError(
                "Not all ranks' files can be seen. Put the workspace on a disk that nodes share."
            )
        summary = {"device": device, "backend": backend, "interface": work.allocation.interface}
        write_record(work.out / "doctor.json", {**summary, "ranks": [read_record(note) for note in notes]})


def _libraries(work: Work) -> dict[str, str]:
    for module in _LIBRARIES:
        work.monitor.progress(0, 2, "checks", phase=f"importing {module}")
        try:
            importlib.import_module(module)
        except Exception as error:
            raise SartoError(
                f"`import {module}` fails on the node: {error}. Install Sarto in the environment that the "
                "site's `python`, `setup` and `container` lead to."
            ) from error
    return {module: version(module) for module in _LIBRARIES}
