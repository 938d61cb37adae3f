"""How long `sarto queue` takes beyond Slurm's own answer, for a long queue. Needs root, for a sandbox.

    python benchmarks/queue_speed.py [--jobs 20000] [--submit]

A sandbox runs a small mix of jobs. Its real answers are then repeated, under other ids and users, until the
queue and accounting each hold `--jobs` jobs. With `--submit`, that many waiting jobs are really submitted
instead, which takes minutes and leaves accounting with no steps to read.
"""

import argparse
import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from sarto.slurm.commands import run_slurm
from sarto.slurm.query import fields, sacct, squeue
from sarto.slurm.sandbox.cluster import Sandbox

SBATCH = ["sbatch", "--output=/dev/null"]
MARK = "@recorded0000"
# Answers with the recorded rows, under the delimiter that this call asks for.
REPLAY = '#!/bin/sh\nexec sed "s/{mark}/$(echo "$*" | grep -o "@[0-9a-f]*" | head -1)/g" "$0.rows"\n'
# Runs the command, and notes its own CPU time and the calls that it made.
COMMAND = """
import atexit, json, sys, time
calls = []
sys.addaudithook(lambda event, details: event == "subprocess.Popen" and calls.append(details[1]))
atexit.register(lambda: print(json.dumps([time.process_time(), calls]), file=sys.stderr))
from sarto.launcher.cli import main
main()
"""


def submit(jobs: int) -> None:
    run_slurm(["scontrol", "update", "PartitionName=main", "State=DOWN"])
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: run_slurm([*SBATCH, f"--job-name=job-{n}", "--wrap=true"]), range(jobs)))


def replay(jobs: int, folder: Path) -> None:
    for script in ("srun sleep 2", "srun sleep 2; exit 1"):
        run_slurm([*SBATCH, "--gpus=1", f"--wrap={script}"])
    while squeue.list_jobs() or len([job for job in sacct.list_attempts(0, int(time.time())) if job.end]) < 2:
        time.sleep(1)
    ended = fields.query(["sacct", "--noconvert", "--starttime=now-1hours"], sacct.FIELDS)
    for options in ([], [], [], ["--hold"], ["--array=0-99"], ["--dependency=singleton"]):
        run_slurm([*SBATCH, "--gpus=2", *options, "--wrap=sleep 600"])
    time.sleep(3)
    queued = fields.query(["squeue"], squeue.FIELDS)

    def queue_row(n: int, row: list[str]) -> list[str]:
        changes = {"JobID": str(n), "ArrayJobID": str(n), "UserName": f"user{n % 300}", "Name": f"job-{n}"}
        return [changes.get(field, cell) for field, cell in zip(squeue.FIELDS, row, strict=True)]

    def accounting_row(n: int, row: list[str]) -> list[str]:
        # Real steps all differ in their use of memory.
        usage = [cell.replace(",mem=", f",mem={n}") for cell in row[-2:]]
        return [f"{n}{''.join(row[0].partition('.')[1:])}", row[1] and f"user{n % 300}", *row[2:-2], *usage]

    with_steps = [list(rows) for _, rows in itertools.groupby(ended, lambda row: row[0].partition(".")[0])]
    answers = {
        "squeue": (queue_row(n, queued[n % len(queued)]) for n in range(jobs)),
        "sacct": (accounting_row(n, row) for n in range(jobs) for row in with_steps[n % len(with_steps)]),
    }
    for name, rows in answers.items():
        (folder / f"{name}.rows").write_text("".join(MARK.join([*row, "\n"]) for row in rows))
        (folder / name).write_text(REPLAY.format(mark=MARK))
        (folder / name).chmod(0o755)
    os.environ["PATH"] = f"{folder}:{os.environ['PATH']}"


def measure(options: list[str], jobs: int) -> tuple[float, float, float]:
    """Seconds for the command, for the same queries alone, and of the command's own CPU time."""
    start = time.perf_counter()
    done = subprocess.run([sys.executable, "-c", COMMAND, "queue", *options], capture_output=True, check=True)
    whole = time.perf_counter() - start
    if options and len(json.loads(done.stdout)["jobs"]) != jobs:
        sys.exit("The queue does not hold the jobs that it should.")
    cpu, calls = json.loads(done.stderr.splitlines()[-1])
    start = time.perf_counter()
    with ThreadPoolExecutor() as pool:
        list(pool.map(run_slurm, calls))
    return whole, time.perf_counter() - start, cpu


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--jobs", type=int, default=20_000)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--submit", action="store_true")
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()

    if not arguments.inside:
        sandbox = Sandbox(f"queue-speed-{os.getpid()}")
        sandbox.up(settings={"MaxJobCount": str(arguments.jobs + 1000), "JobAcctGatherFrequency": "1"})
        try:
            sys.exit(subprocess.call(sandbox.command([sys.executable, *sys.argv, "--inside"])))
        finally:
            sandbox.down()

    with tempfile.TemporaryDirectory() as folder:
        if arguments.submit:
            submit(arguments.jobs)
        else:
            replay(arguments.jobs, Path(folder))
        print(f"{arguments.jobs:,} jobs; medians of {arguments.repeats}, in seconds")
        for label, options in (("tables", []), ("--json", ["--json"])):
            runs = [measure(options, arguments.jobs) for _ in range(arguments.repeats)]
            whole, slurm, cpu = map(statistics.median, zip(*runs, strict=True))
            print(
                f"{label}: {whole:.2f} in all, {slurm:.2f} Slurm's, {whole - slurm:.2f} beyond; CPU {cpu:.2f}"
            )


if __name__ == "__main__":
    main()
