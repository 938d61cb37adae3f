"""The runs that are disturbed. Each has a long job on both nodes, and a report that waits for it."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sarto.configs.schema.values import PRESETS
from tests.tiny_models import sentences, tiny_model


@dataclass(frozen=True)
class Workload:
    name: str
    recipe: dict[str, Any]
    stage: str
    """The long one."""
    partial: str
    """In that stage's scratch folder, the checkpoints that are being written."""
    start_up: float
    """About how many seconds its tasks take to begin work. Faults in start-up are spread over them."""
    faults: int
    """How many it is dealt. Those that restart cheaply get more."""
    workers: tuple[str, ...] = ()
    """What is in the command lines of the processes that work for its tasks."""


_NOTICES = str(PRESETS / "demo/notices.txt")
_PRETRAIN = {"corpus": "town", "max_steps": 1200, "batch_size": 8, "lr": 1e-3, "max_length": 32}
_RATES = {"lr": {"loguniform": [1e-4, 1e-2]}}
_RAY_WORKER = "ray::Implicit"


def _script(steps: int, **settings: object) -> dict[str, Any]:
    command = ["python", "program.py", str(steps), "{lr}"]
    return {"scripts": {"own": {"command": command, "params": {"lr": 0.1}, **settings}}}


WORKLOADS = (
    Workload(
        "pretraining",
        {
            "corpora": {"town": {"domains": {"notices": _NOTICES}, "held_out": 0.1}},
            "encoders": {"adapted": {"base": "./tiny", "pretrain": _PRETRAIN | {"checkpoint_steps": 10}}},
        },
        "pretrain/adapted",
        "checkpoints/partial",
        start_up=15,
        faults=30,
    ),
    Workload(
        "fine-tuning-sweep",
        {
            # Every epoch's scores then have all the digits of a float, and show any change in the weights.
            "tasks": {"lengths": {"kind": "regression", "train": "train.tsv", "dev": "dev.tsv"}},
            "encoders": {"tiny": {"base": "./tiny"}},
            "finetune": {
                "main": {"task": "lengths", "encoders": ["tiny"], "epochs": 12, "batch_size": 8}
                | {"search": {"trials": 8, "space": _RATES}}
            },
        },
        "search/main",
        "trial-*/checkpoint/partial",
        start_up=15,
        faults=18,
        workers=(_RAY_WORKER,),
    ),
    Workload(
        "script-sweep",
        _script(100, search={"metric": "loss", "trials": 12, "space": _RATES}),
        "script/own/search",
        "trial-*/checkpoints/*/partial",
        start_up=8,
        faults=54,
        workers=(_RAY_WORKER, "program.py"),
    ),
    Workload(
        "script",
        _script(500, resources="pretrain"),
        "script/own",
        "checkpoints/*/partial",
        start_up=2,
        faults=98,
        workers=("program.py",),
    ),
)


def write_inputs(workload: Workload, folder: Path) -> None:
    if "scripts" in workload.recipe:
        shutil.copy(Path(__file__).with_name("program.py"), folder)
        return
    tiny_model(folder / "tiny")
    for name, count in (("train", 160), ("dev", 64)):
        rows = "".join(f"{text}\t{len(text) / 10}\n" for text in sentences(count, seed=count))
        (folder / f"{name}.tsv").write_text(f"text\tlabel\n{rows}")
