"""Whether the installed torch suits a node's NVIDIA GPUs and driver, and which build would."""

import re
import subprocess
from collections.abc import Sequence
from typing import NamedTuple


class Card(NamedTuple):
    name: str
    driver: str
    capability: tuple[int, int]


class _Build(NamedTuple):
    wheels: str
    capabilities: range
    """Ten times the major, plus the minor."""
    torch: str


# The oldest Linux driver for each major version of CUDA.
_DRIVERS = {11: 450, 12: 525, 13: 580}
# From the support matrix in torch's RELEASE.md. torch 2.14 is the last with wheels for CUDA 12.
_BUILDS = {
    13: _Build("cu130", range(75, 1000), "torch>=2.11"),
    12: _Build("cu126", range(50, 100), "torch>=2.11,<2.15"),
}


def find_cards() -> list[Card]:
    """Without torch, which sees no GPU when the driver is too old for it."""
    command = ["nvidia-smi", "--query-gpu=name,driver_version,compute_cap", "--format=csv,noheader"]
    try:
        listed = subprocess.run(command, capture_output=True, text=True, timeout=60).stdout
    except (OSError, subprocess.TimeoutExpired):
        return []
    rows = re.findall(r"^(.+), (\d+[\d.]*), (\d+)\.(\d+)$", listed, re.MULTILINE)
    return [Card(name, driver, (int(major), int(minor))) for name, driver, major, minor in rows]


def misfit(card: Card, cuda: str | None, kernels: Sequence[str]) -> str | None:
    """`cuda` is torch's version of it, and `kernels` its architectures, such as `sm_80`, where known."""
    driver, (major, minor) = int(card.driver.partition(".")[0]), card.capability
    capability = 10 * major + minor
    # Machine code runs on later GPUs of its generation, and PTX (`compute_`) on all later ones.
    targets = [(kind, int(n)) for kind, n in re.findall(r"(sm|compute)_(\d+)", " ".join(kernels))]
    if not cuda:
        problem = "The installed torch has no CUDA support"
    elif driver < (needed := _DRIVERS.get(int(cuda.partition(".")[0]), 0)) and not kernels:
        problem = f"torch's CUDA {cuda} needs driver {needed} or later, and the node has {card.driver}"
    elif targets and not any(n <= capability and (k == "compute" or n // 10 == major) for k, n in targets):
        problem = f"torch's CUDA {cuda} build has no kernels for the {card.name} (sm_{capability})"
    else:
        return None
    for version, build in _BUILDS.items():
        if driver >= _DRIVERS[version] and capability in build.capabilities:
            index = f"https://download.pytorch.org/whl/{build.wheels}"
            return f"{problem}. Run: pip install --force-reinstall '{build.torch}' --index-url {index}"
    return f"{problem}. No current torch suits a {card.name} with driver {card.driver}. Use other nodes."
