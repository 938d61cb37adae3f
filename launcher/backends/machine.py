"""This machine's cores and GPUs, as a site."""

import os
import shutil
import subprocess

from sarto.configs.errors import InputError
from sarto.configs.schema.site import RESOURCE_CLASSES, Resources, Site


def visible_gpus() -> list[str]:
    """As `CUDA_VISIBLE_DEVICES` would name them. Found without torch, which takes seconds to import."""
    if (listed := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return [device for device in listed.split(",") if device.strip() not in ("", "-1", "NoDevFiles")]
    if not shutil.which("nvidia-smi"):
        return []
    found = subprocess.run(
        ["nvidia-smi", "--query-gpu=index", "--format=csv,noheader"], capture_output=True, text=True
    )
    return [] if found.returncode else found.stdout.split()


def fit_to_this_machine(site: Site) -> Site:
    """One node, with all its cores and GPUs wherever the site does not say otherwise."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    gpus = len(visible_gpus())
    fitted = {}
    for name, resources in (dict.fromkeys(RESOURCE_CLASSES, Resources()) | site.resources).items():
        if (resources.gpus_per_node or 0) > gpus:
            raise InputError(
                f"The site asks for {resources.gpus_per_node} GPUs for {name}, but this machine has {gpus}. "
                "Lower `gpus_per_node`; 0 trains on the CPU."
            )
        update: dict[str, int | None] = {"nodes": 1}
        if name in RESOURCE_CLASSES and resources.cpus_per_node is None:
            update["cpus_per_node"] = cpus
        if name in ("pretrain", "finetune") and resources.gpus_per_node is None:
            update["gpus_per_node"] = min(gpus, resources.ranks_per_node or gpus)
        fitted[name] = resources.model_copy(update=update)
    return site.model_copy(update={"resources": fitted})
