"""Time Sarto and stock transformers in turn, each run in a fresh process."""

import argparse
import json
import multiprocessing
import os
import statistics
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, get_args

from benchmarks.speed import finetuning, pretraining
from benchmarks.speed.arithmetic import cpu_flops
from benchmarks.speed.peer import Peer
from benchmarks.speed.row import Options, Row, Timing
from sarto.configs.errors import SartoError

ROWS: dict[str, Row] = {**pretraining.ROWS, **finetuning.ROWS}

# Dense bf16 FLOPs a second, from NVIDIA's data sheets, by the start of the card's name.
PEAK_FLOPS = {"NVIDIA H100 80GB HBM3": 989e12, "NVIDIA H200": 989e12, "NVIDIA A100": 312e12}


@dataclass(frozen=True)
class Measurement:
    timing: Timing
    peak_bytes: int
    """Of the GPU's memory where one was used, else resident."""
    device: str
    peak_flops: float | None
    """A card's by its data sheet. A CPU's is measured after the run."""

    @property
    def speed(self) -> float:
        return self.timing.tokens / self.timing.seconds


def measure(side: Callable[[Options], Timing], options: Options) -> Measurement:
    os.dup2(2, 1)  # Libraries print, and standard output is for results.
    timing = side(options)
    import torch

    if torch.cuda.is_initialized():
        card = torch.cuda.get_device_name()
        peak = next((flops for name, flops in PEAK_FLOPS.items() if card.startswith(name)), None)
        return Measurement(timing, torch.cuda.max_memory_allocated(), card, peak)
    # `getrusage` would count the parent too, whose peak a new process inherits.
    kibibytes = Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]
    torch.set_num_threads(options.threads)
    peak = cpu_flops(min(2, timing.seconds)) if timing.flops else None
    return Measurement(timing, 1024 * int(kibibytes), f"{options.threads} CPU cores", peak)


def in_fresh_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def spread(values: list[float], style: str) -> str:
    return f"{statistics.median(values):{style}} ({min(values):{style}} to {max(values):{style}})"


def describe(runs: list[Measurement]) -> str:
    speed = spread([run.speed for run in runs], ",.0f")
    text = f"{speed} tokens/s, peak {max(run.peak_bytes for run in runs) / 2**30:.1f} GiB"
    if all(peaks := [run.timing.flops and run.peak_flops for run in runs]):
        shares = [run.timing.flops / run.timing.seconds / run.peak_flops for run in runs]
        text += f", utilisation {spread(shares, '.1%')} of {statistics.median(peaks) / 1e9:,.0f} GFLOP/s"
    return f"{text}, on {runs[0].device}"


def run_row(name: str, arguments: argparse.Namespace) -> None:
    row = ROWS[name]
    runs: dict[str, list[Measurement]] = {side: [] for side in arguments.sides}
    with tempfile.TemporaryDirectory() as inputs:
        steps, warmup = arguments.steps or row.steps, arguments.warmup or row.warmup
        settings = {key: json.loads(value) for key, value in (pair.split("=", 1) for pair in arguments.set)}
        options = Options(
            Path(inputs),
            Path(inputs),
            steps,
            warmup,
            arguments.threads,
            arguments.model,
            settings,
            arguments.profile,
        )
        in_fresh_process(row.prepare, options)
        for _ in range(arguments.repeats):
            for side, measured in runs.items():
                with tempfile.TemporaryDirectory() as scratch:
                    own = replace(options, scratch=Path(scratch))
                    work = (row.sarto, own) if side == "sarto" else (row.stock, replace(own, peer=side))
                    measured.append(in_fresh_process(measure, *work))
                print(f"{name}, {side}: {measured[-1].speed:,.0f} tokens/s", file=sys.stderr)
    changes = [*arguments.set, *([f"model={arguments.model}"] if arguments.model else [])]
    print(f"{name}: {row.about}. Median and range of {arguments.repeats} runs of {steps} steps.", *changes)
    for side, measured in runs.items():
        print(f"  {side}  {describe(measured)}", flush=True)
    if own_runs := runs.pop("sarto", None):
        for peer, measured in runs.items():
            ratios = [ours.speed / theirs.speed for ours, theirs in zip(own_runs, measured, strict=True)]
            print(f"  ratio  {spread(ratios, '.2f')} against {peer}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.speed",
        description=__doc__,
        epilog="rows:\n" + "\n".join(f"  {name}: {row.about}" for name, row in ROWS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("rows", nargs="+", choices=ROWS, metavar="ROW")
    parser.add_argument("--repeats", type=int, default=3, help="runs of each side")
    parser.add_argument("--steps", type=int, help="timed steps in a run")
    parser.add_argument("--warmup", type=int, help="untimed steps before them")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--model", help="another model's folder or hub name")
    sides = (*get_args(Peer), "sarto")
    parser.add_argument("--sides", nargs="+", choices=sides, default=["tuned", "sarto"], help="who runs")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=JSON", help="a setting of Sarto's")
    parser.add_argument("--profile", action="store_true", help="also print where the time goes")
    arguments = parser.parse_args()
    try:
        for name in arguments.rows:
            run_row(name, arguments)
    except SartoError as error:
        sys.exit(f"error: {error}")
