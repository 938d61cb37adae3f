"""How fast the ranks can sum a tensor, and over what."""

import re
import time
from collections.abc import Mapping
from typing import TYPE_CHECKING

from sarto.configs.errors import SartoError

if TYPE_CHECKING:
    from sarto.jobs.stages.pretrain.ranks import Team

_NUMBERS = {"cuda": 2**26, "cpu": 2**22}
_ROUNDS = 5
_LINKS = {"P2P": "NVLink or PCIe", "SHM": "shared memory"}
_NETWORKS = {"IB": "InfiniBand or RoCE", "Socket": "TCP sockets"}


def measure_all_reduce(team: "Team") -> float:
    """Bytes a second through each rank's link: what nccl-tests calls bus bandwidth. 0 for one rank."""
    import torch

    numbers = torch.ones(_NUMBERS[team.device.type], device=team.device)
    torch.distributed.all_reduce(numbers)
    if not (numbers == team.size).all():
        raise SartoError(f"A sum over {team.size} ranks came out wrong. Tell the cluster's administrators.")
    team.wait()
    start = time.perf_counter()
    for _ in range(_ROUNDS):
        torch.distributed.all_reduce(numbers)
    numbers[0].item()  # Waits for the GPU.
    seconds = (time.perf_counter() - start) / _ROUNDS
    return numbers.nbytes / seconds * 2 * (team.size - 1) / team.size


def name_transport(backend: str, nccl_log: str, nodes: int, environment: Mapping[str, str]) -> str:
    """NCCL says what it chose only in its log."""
    if backend != "nccl":
        return f"TCP sockets on {environment['GLOO_SOCKET_IFNAME']}"
    links = [words for link, words in _LINKS.items() if f"via {link}" in nccl_log]
    if nodes > 1 and (network := re.search(r"Using network (.+)", nccl_log)):
        name = network[1].strip()
        device = re.search(rf"NET/{re.escape(name)} : Using \[0\]([\w.-]+)", nccl_log)
        on = f" on {device[1]}" if device else ""
        links.insert(0, _NETWORKS.get(name, name) + on + " with GPUDirect" * ("GDRDMA" in nccl_log))
    return ", ".join(links) or "a transport that NCCL did not name"
