"""Predict many rows on the sandbox's two nodes through a preemption, and compare with a local prediction.

    sudo python -m benchmarks.prediction_scale [--rows 1000000] [--base ENCODER | --linear]

It starts a sandbox of its own. The model is a two-layer BERT, fine-tuned on the demo's task.
"""

import argparse
import json
import os
import random
import signal
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

from benchmarks.speed.row import model_folder
from sarto.configs.loading.load import load_recipe
from sarto.jobs.runtime.job import jobs_of
from sarto.launcher.workspace.runs import Workspace
from tests.computed_run import computed_run
from tests.sandbox_fixtures import running_sandbox, submit, wait_for
from tests.user import REQUESTS, User

_FILES = 4
_TINY_BERT = "google/bert_uncased_L-2_H-128_A-2"


def write_texts(folder: Path, rows: int) -> None:
    words, draw = Path(REQUESTS["train"]).read_text().split(), random.Random(0)
    folder.mkdir()
    for part in range(_FILES):
        with (folder / f"part-{part}.jsonl").open("w") as file:
            for number in range(part * rows // _FILES, (part + 1) * rows // _FILES):
                text = " ".join(draw.choices(words, k=draw.randint(3, 12)))
                file.write(json.dumps({"id": number, "text": text}) + "\n")


def train_model(user: User, base: Path | None = None) -> Path:
    """Without a `base`, the linear model."""
    recipe = {
        "tasks": {"requests": REQUESTS},
        "encoders": {"base": {"base": str(base)}} if base else {},
        "finetune": {
            "one": {
                "task": "requests",
                **({"encoders": ["base"], "lr": 1e-3} if base else {"model": "linear"}),
            }
        },
    }
    [model] = computed_run(user.folder / "trained", load_recipe(recipe)).folder.glob("finetune/one/*-seed1")
    return model


def predict_through_a_preemption(user: User, model: Path, texts: Path, output: Path) -> dict[str, Any]:
    """Both workers are preempted once both have saved. Returns what the jobs recorded."""
    site = user.folder / "site.yaml"
    # A worker takes a whole node's memory, so each gets a node of its own.
    site.write_text("resources: {finetune: {nodes: 2, cpus_per_node: 1, memory: all, time: 1h}}\n")
    user.sarto("predict", model, texts, "-o", output, "--site", site)
    [run] = Workspace(user.workspace).runs()
    array, _ = jobs_of(run.store, run.stages[0])
    paused = set()

    def pause_those_that_saved() -> bool:
        """Or a quick worker could finish first. Slurm sends CONT with the preemption's TERM."""
        for pid in {a.tasks()[0]["pid"] for a in array.attempts() if a.saved.exists()} - paused:
            os.kill(pid, signal.SIGSTOP)
            paused.add(pid)
        return len(paused) == 2

    wait_for(pause_those_that_saved, 400)
    submit(user.cluster, "true", "--partition=urgent", "--nodes=2", "--exclusive")
    wait_for(lambda: not user.queue(), 3600)
    verdicts = [attempt.verdict() for attempt in array.attempts()]
    return {
        "state": user.status(run.name)["state"],
        "hosts": sorted({task["host"] for attempt in array.attempts() for task in attempt.tasks()}),
        "starts": sorted(verdict.cause or verdict.action for verdict in verdicts if verdict),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--base", default=_TINY_BERT, help="the encoder to fine-tune")
    parser.add_argument("--linear", action="store_true", help="use the linear model instead")
    given = parser.parse_args()
    rows, base = given.rows, None if given.linear else model_folder(given.base)
    os.environ["OMP_NUM_THREADS"] = "1"  # As in a worker. More threads would round in another order.
    with tempfile.TemporaryDirectory() as name, running_sandbox(accounting=False) as cluster:
        user, texts = User(folder := Path(name), cluster), folder / "texts"
        write_texts(texts, rows)
        model, started = train_model(user, base), time.monotonic()
        figures = predict_through_a_preemption(user, model, texts, folder / "slurm.jsonl")
        between = time.monotonic()
        User(folder).sarto("predict", model, texts, "-o", "local.jsonl")
        figures |= {
            "slurm_seconds": round(between - started),
            "local_seconds": round(time.monotonic() - between),
        }
        found = (folder / "slurm.jsonl").read_bytes()
        figures |= {"rows": found.count(b"\n"), "equal": found == (folder / "local.jsonl").read_bytes()}
        figures["labels"] = Counter(json.loads(line)["label"] for line in found.splitlines())
    print(json.dumps(figures, indent=1))
    if not figures["equal"] or figures["rows"] != rows:
        raise SystemExit("The two predictions differ.")
    if "preempted" not in figures["starts"] or len(figures["hosts"]) != 2:
        raise SystemExit("The jobs did not run on two nodes through a preemption.")


if __name__ == "__main__":
    main()
