"""The words and the environment that a program is started with."""

import os
import re
import signal
import uuid
from collections.abc import Mapping
from pathlib import Path

from sarto.configs.atomic import write_atomically
from sarto.configs.schema.script import Value, fill
from sarto.jobs.runtime.context import Context
from sarto.jobs.runtime.supervisor import Launch
from sarto.jobs.stages.script.running.folders import Folders
from sarto.jobs.stages.script.settings import ScriptSettings, search_path
from sarto.jobs.stages.script_outputs import OUTPUT, written
from sarto.jobs.store.store import Store

_OF_A_RANK = re.compile(
    r"(LOCAL_)?(RANK|WORLD_SIZE)|MASTER_(ADDR|PORT)|PMIX?_.*"
    r"|SLURM_(NTASKS.*|NPROCS|PROCID|LOCALID|NODEID|STEP_.*)"
)


def launch_of(
    context: Context[ScriptSettings],
    folders: Folders,
    params: Mapping[str, Value],
    variables: Mapping[str, str],
) -> Launch:
    """`variables` are the environment to start from."""
    script = context.settings.script
    own = {"out": folders.output, "checkpoints": folders.checkpoints, "metrics": folders.metrics}
    paths = own | {role: _input(context, role) for role in script.inputs}
    values = {**params, **{name: str(path) for name, path in paths.items()}, "seed": context.settings.seed}
    copies = {os.path.normpath(folders.original / name) for name in folders.code.used}
    words = [fill(word, values) for word in script.command]
    words = [str(folders.copy_of(Path(word))) if word in copies else word for word in words]
    environment = _users_own(variables, folders) | {
        f"SARTO_{n.upper()}": str(path) for n, path in own.items()
    }
    if "WANDB_RESUME" in environment and environment.get("RANK", "0") == "0":
        environment.setdefault("WANDB_RUN_ID", _lasting_id(folders))
    return Launch(words, environment["PWD"], environment, signal.Signals[f"SIG{script.signal}"])


def alone(variables: Mapping[str, str]) -> dict[str, str]:
    """For a program of one process. Lightning and others would take the job's tasks for its fellow ranks."""
    return {name: value for name, value in variables.items() if not _OF_A_RANK.fullmatch(name)}


def link_seeds(context: Context[ScriptSettings]) -> None:
    """An input that is a script with several seeds is one folder, with a link for each."""
    for role in context.settings.script.inputs:
        for seed, output in _seeds(context, role).items():
            (link := context.scratch / "inputs" / role / seed).parent.mkdir(parents=True, exist_ok=True)
            link.unlink(missing_ok=True)
            link.symlink_to(output)


def _lasting_id(folders: Folders) -> str:
    """The same after a requeue, and another after `--redo`."""
    if not (file := folders.root / "id").exists():
        write_atomically(file, uuid.uuid4().hex)
    return file.read_text()


def _seeds(context: Context[ScriptSettings], role: str) -> dict[str, Path]:
    prefix = f"input.{role}."
    seeded = {
        name.removeprefix(prefix): path for name, path in context.inputs.items() if name.startswith(prefix)
    }
    return {seed: path / OUTPUT for seed, path in seeded.items()}


def _input(context: Context[ScriptSettings], role: str) -> Path:
    read, seeds = context.settings.script.inputs[role], _seeds(context, role)
    if not read.source:
        return Path(read.path)
    if len(seeds) == 1 and read.path and read.path.partition("/")[0] not in seeds:
        [folder] = seeds.values()
    elif seeds:
        folder = context.scratch / "inputs" / role
    else:
        folder = context.inputs[f"input.{role}"] / (OUTPUT if read.script else "")
    return written(folder, read.path, "/".join(read.source))


def _users_own(variables: Mapping[str, str], folders: Folders) -> dict[str, str]:
    """Less what the job's script set for Sarto alone, and with the copied code in place of the original."""
    environment = {name: value for name, value in variables.items() if not name.startswith("SUBMITIT_")}
    if (offline := environment.pop("SARTO_HUB_OFFLINE", None)) is not None:
        environment["HF_HUB_OFFLINE"] = offline
    sartos = Store.around(folders.root).path / "code"
    entries = [*filter(None, environment.pop("PYTHONPATH", "").split(os.pathsep)), *folders.code.import_roots]
    roots = [
        folders.copy_of(root) if root.is_absolute() and folders.copy_of(root).is_dir() else root
        for root in map(Path, entries)
        if root.parent != sartos
    ]
    if roots:
        environment["PYTHONPATH"] = os.pathsep.join(map(str, roots))
    own = {
        "PATH": search_path(environment.get("PATH", os.defpath)),
        "PWD": str(folders.working),
    }
    return {"PYTHONUNBUFFERED": "1", **environment, **own}
