"""`make demo` once installed, as a whole process: the release's against the working tree's.

    python -m benchmarks.demo_speed [--only release|today]

Each runs its own demo in a new workspace, with this environment's libraries. The model must be in the cache.
"""

import argparse
import os
import resource
import subprocess
import tempfile
import time
from pathlib import Path

from sarto.jobs.runtime.descendants import adopt_orphans, kill_descendants
from tests.release.releases import RELEASES, TODAY, install

DEMO = ("run", "demo", "--site", "local", "--workspace", "runs")
RANKS = ("site.resources.pretrain.ranks_per_node=2", "site.resources.pretrain.gpus_per_node=0")


def measure(name: str, folder: Path) -> float:
    sarto = (install(RELEASES[0], folder) if name == "release" else TODAY).sarto
    environment = os.environ | {"HF_HUB_OFFLINE": "1"}
    for variable in ("PYTHONDONTWRITEBYTECODE", "PYTHONPATH"):  # The second could hide the release's code.
        environment.pop(variable, None)
    started, used = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    run = subprocess.run([*sarto, *DEMO, *RANKS], cwd=folder, env=environment, capture_output=True, text=True)
    seconds = time.perf_counter() - started
    kill_descendants()
    assert run.returncode == 0, run.stderr
    cpu = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - used
    jobs = sorted(folder.glob("runs/_store/jobs/*"), key=lambda job: (job / "task.sh").stat().st_mtime)
    parts = ", ".join(f"{job.name.partition('-')[0]} {_seconds_of(job):.1f}" for job in jobs)
    print(f"{name}: {seconds:.1f} s, {cpu:.1f} CPU s. Its jobs: {parts}", flush=True)
    return seconds


def _seconds_of(job: Path) -> float:
    return (job / "attempts/0.0/verdict.json").stat().st_mtime - (job / "task.sh").stat().st_mtime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", choices=["release", "today"])
    only, seconds = parser.parse_args().only, {}
    adopt_orphans()  # So that every process's CPU time counts.
    for name in [only] if only else ["release", "today"]:
        with tempfile.TemporaryDirectory() as folder:
            seconds[name] = measure(name, Path(folder))
    if not only:
        print(f"Today's demo takes {seconds['today'] / seconds['release']:.0%} of the release's time.")


if __name__ == "__main__":
    main()
