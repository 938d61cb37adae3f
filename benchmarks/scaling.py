"""Pretraining on two Slurm nodes against one, a core each, and the bytes that a node sends in a step.

    sarto sandbox exec python -m benchmarks.scaling

The model has UmBERTo's shape and random weights. Both runs take the same batches through the real stage.
The limit is what two nodes do with half a batch each and no exchange, since they share a machine here.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import psutil

from benchmarks.speed.harness import in_fresh_process, spread
from benchmarks.speed.pretraining_inputs import umberto_shape
from benchmarks.speed.row import Options
from sarto.configs.schema.pretrain import Pretrain
from sarto.jobs.runtime.context import Context
from sarto.jobs.runtime.monitor import Monitor
from sarto.jobs.stages.pretrain import stage
from sarto.slurm.in_job.allocation import Allocation
from sarto.slurm.in_job.placement import node_address


def as_rank(scratch: Path, apart: bool) -> None:
    """Train, and as the first rank note the time and the bytes sent so far after each step."""
    interface, address = node_address(None)
    rank, nodes = int(os.environ["SLURM_PROCID"]), int(os.environ["SLURM_NTASKS"])
    ticks = []

    class Ticking(Monitor):
        def progress(self, done: float, total: float, unit: str, **figures: Any) -> None:
            if figures["phase"] == "training":
                ticks.append((time.perf_counter(), psutil.net_io_counters(True)[interface].bytes_sent))

    allocation = Allocation(rank, nodes, nodes=nodes, address=address, interface=interface, exchange=scratch)
    inputs = {role: scratch.parent / role for role in ("encoder", "tokens")}
    settings, own = json.loads((scratch.parent / "settings.json").read_text()), scratch
    if apart:
        allocation, own = Allocation(), scratch / str(rank)
        settings["batch_size"] //= nodes
    stage.run(Context("pretrain", Pretrain(**settings), inputs, own, allocation, Ticking()))
    if rank == 0:
        (scratch / "ticks.json").write_text(json.dumps(ticks))


def step_cost(inputs: Path, nodes: int, *flags: str) -> tuple[float, float]:
    """The seconds and bytes of a step. The first step is warm-up."""
    with tempfile.TemporaryDirectory(dir=inputs) as scratch:
        shape = [f"--nodes={nodes}", "--ntasks-per-node=1", "--cpus-per-task=1", "--kill-on-bad-exit"]
        command = ["srun", *shape, sys.executable, "-m", "benchmarks.scaling", "--as-rank", scratch, *flags]
        subprocess.run(command, check=True, stdout=sys.stderr, env=os.environ | {"OMP_NUM_THREADS": "1"})
        first, *others = json.loads(Path(scratch, "ticks.json").read_text())
    return (others[-1][0] - first[0]) / len(others), (others[-1][1] - first[1]) / len(others)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--batch-size", type=int, default=4, help="sequences of about 480 tokens in a step")
    parser.add_argument("--steps", type=int, default=2, help="timed steps in a run")
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--as-rank", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--apart", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.as_rank:
        return as_rank(options.as_rank, options.apart)
    with tempfile.TemporaryDirectory(dir=Path.cwd()) as shared:
        inputs = Path(shared)
        in_fresh_process(umberto_shape, options.batch_size, Options(inputs, inputs, options.steps, 1, 1))
        settings = {"corpus": "text", "batch_size": options.batch_size, "max_steps": options.steps + 1}
        (inputs / "settings.json").write_text(json.dumps(settings | {"held_out_tokens": 0}))
        runs = [
            (step_cost(inputs, 1), step_cost(inputs, 2), step_cost(inputs, 2, "--apart"))
            for _ in range(options.repeats)
        ]
    print(f"Median and range of {options.repeats} runs, {options.batch_size} sequences a step.")
    for name, costs in zip(("one node ", "two nodes", "apart    "), zip(*runs, strict=True), strict=True):
        seconds, megabytes = [cost[0] for cost in costs], [cost[1] / 1e6 for cost in costs]
        print(f"  {name}  {spread(seconds, '.1f')} s a step, {spread(megabytes, '.1f')} MB sent by a node")
    print(f"  ratio      {spread([one[0] / two[0] for one, two, _ in runs], '.2f')}")
    print(f"  limit      {spread([one[0] / apart[0] for one, _, apart in runs], '.2f')}")


if __name__ == "__main__":
    main()
