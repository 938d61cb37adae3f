"""How long `sarto usage` takes beyond Slurm's own answer. Needs root, for a sandbox.

    python benchmarks/usage_speed.py [--jobs 100000]

One job with two steps really runs. Its rows in the accounting database are then copied over 30 days, with
other users, sizes, times, endings and use. The real `sacct` reads them once. Later runs replay its answer.
The time that passes inside `sacct` or the replay is Slurm's. All the rest, start-up included, is Sarto's.
"""

import argparse
import json
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from sarto.slurm.commands import run_slurm
from sarto.slurm.query.sacct import find_attempts
from sarto.slurm.sandbox.cluster import Sandbox

USERS = 300
COMMAND = """
import atexit, sys, time
atexit.register(lambda: print(time.process_time(), file=sys.stderr))
from sarto.launcher.cli import main
main()
"""
SACCT = """#!/bin/sh
date +%s.%N > "$0.times"
mark=$(echo "$*" | grep -o "@[0-9a-f]*")
[ -e "$0.mark" ] || {{ {real} "$@" > "$0.rows" && echo "$mark" > "$0.mark"; }} || exit
sed "s/$(cat "$0.mark")/$mark/g" "$0.rows" > "$0.answer"
date +%s.%N >> "$0.times"
exec cat "$0.answer"
"""


def fill(sandbox: Sandbox, jobs: int) -> None:
    def sql(statement: str) -> list[str]:
        socket = sandbox.folder / "database/socket"
        return run_slurm(
            ["mariadb", "--no-defaults", f"--socket={socket}", "-N", "slurm_acct_db", "-e", statement],
            timeout=600,
        ).splitlines()

    def copy(table: str, changes: dict[str, str]) -> None:
        columns = [line.split()[0] for line in sql(f"SHOW COLUMNS FROM {table}")]
        numbers = f"SELECT CAST(seq AS SIGNED) n FROM seq_2_to_{jobs}"
        values = ", ".join(changes.get(name, f"t.`{name}`") for name in columns)
        sql(f"INSERT INTO {table} SELECT {values} FROM {table} t, ({numbers}) s")

    run_slurm(["sbatch", "--output=/dev/null", "--gpus=1", "--time=600", "--wrap=srun sleep 2"])
    while not any(attempt.end for attempt in find_attempts("1")):
        time.sleep(1)
    names = ",".join(f"user{n}" for n in range(USERS))
    run_slurm(["sacctmgr", "-i", "add", "user", names, "account=research"], timeout=600)
    (first,) = sql("SELECT MIN(id_assoc) FROM sandbox_assoc_table WHERE user LIKE 'user%'")
    start = f"(t.time_start - 86400 - n * {28 * 86400} DIV {jobs})"
    shared = {"job_db_inx": "1000 + n", "time_start": start, "time_end": f"{start} + 60 + n * 7919 % 30000"}
    size = "CONCAT('1=', 1 + n % 32, ',2=', 1024 * (1 + n % 61), ',4=1', IF(n % 3, '', ',1001=1'))"
    job = {
        **{
            "id_job": "n",
            "id_user": f"70000 + n % {USERS}",
            "id_assoc": f"{first} + n % {USERS}",
            "job_name": "CONCAT('job-', n)",
        },
        **{"time_submit": f"{start} - n % 5000", "time_eligible": f"{start} - n % 5000"},
        **{"state": "ELT(1 + n % 7, 3, 3, 3, 3, 4, 5, 6)", "tres_alloc": size},
    }
    use = "CONCAT('1=', n * 1000, ',2=', 1024 * n, ',3=0,6=', n, ',7=', 4096 * n, ',8=0')"
    copy("sandbox_job_table", shared | job)
    copy(
        "sandbox_step_table",
        shared | {"user_sec": "n * 7919 % 30000", "tres_usage_in_tot": use, "tres_usage_in_max": use},
    )


def measure(options: list[str], folder: Path, jobs: int) -> tuple[float, float, float]:
    """Seconds in Slurm, beyond it, and of the command's own CPU time."""
    command = [sys.executable, "-c", COMMAND, "usage", "--since=30d"]
    start = time.perf_counter()
    done = subprocess.run([*command, *options], capture_output=True, check=True)
    whole = time.perf_counter() - start
    if "--json" in options:
        report = json.loads(done.stdout)
        if (report["total"]["jobs"], len(report["rows"])) != (jobs, USERS + 1):
            sys.exit(f"Accounting gave {report['total']['jobs']} jobs of {len(report['rows'])} users.")
    began, ended = map(float, (folder / "sacct.times").read_text().split())
    return ended - began, whole - (ended - began), float(done.stderr.split()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--jobs", type=int, default=100_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--inside", help=argparse.SUPPRESS)
    arguments = parser.parse_args()

    if not arguments.inside:
        sandbox = Sandbox(f"usage-speed-{os.getpid()}")
        sandbox.up()
        try:
            sys.exit(subprocess.call(sandbox.command([sys.executable, *sys.argv, "--inside", sandbox.name])))
        finally:
            sandbox.down()

    fill(Sandbox(arguments.inside), arguments.jobs)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "sacct").write_text(SACCT.format(real=shutil.which("sacct")))
        (folder / "sacct").chmod(0o755)
        os.environ["PATH"] = f"{folder}:{os.environ['PATH']}"
        slurm, beyond, _ = measure(["--json"], folder, arguments.jobs)
        print(
            f"{arguments.jobs:,} jobs from the database: {slurm:.1f} s in sacct, {beyond:.2f} s beyond",
            flush=True,
        )
        for options in ([], ["--json"], ["--csv"]):
            runs = [measure(options, folder, arguments.jobs) for _ in range(arguments.repeats)]
            _, beyond, cpu = map(statistics.median, zip(*runs, strict=True))
            label, load = "".join(options) or "tables", os.getloadavg()[0]
            print(f"{label}: median {beyond:.2f} s beyond, CPU {cpu:.2f} s; load {load:.1f}", flush=True)
        print(f"Peak memory: {resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024:.0f} MiB")


if __name__ == "__main__":
    main()
