"""How long `sarto status` takes on a run of many seeds: with none done, half done, and all done.

    python -m benchmarks.status_speed [--seeds 50 500] [--keep FOLDER]

The run is real, on the local backend. Each seed is a shell script that reports one metric, and the run is
held still while `status` is timed. A figure is the median of five whole commands, Python's start included.
"""

import argparse
import json
import resource
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks.sweep_overhead import ONE_AT_A_TIME, SARTO, sarto

TRIAL = """
while [ -e "$2/hold-$1" ]; do touch "$2/held-$1"; sleep 0.5; done
echo "{\\"score\\": $1}" >> "$SARTO_METRICS"
"""


def time_status(folder: Path, seeds: int) -> None:
    command = "status", "seeds", "--workspace", "runs"
    stages = json.loads(sarto(folder, *command, "--json")[1])["stages"]
    done = sum(stage["state"] == "done" for stage in stages if stage["kind"] == "script")
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    timings = [sarto(folder, *command) for _ in range(5)]
    cpu = (sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before) / 5
    seconds, lines = statistics.median(took for took, _ in timings), len(timings[0][1].splitlines())
    print(f"{seeds} seeds, {done} done: {seconds:.2f} s ({cpu:.2f} s of CPU), {lines} lines", flush=True)


def measure(folder: Path, seeds: int) -> None:
    (project := folder / "project").mkdir(parents=True)
    (project / "trial.sh").write_text(TRIAL)
    script = {"command": ["sh", "trial.sh", "{seed}", str(folder)], "seeds": list(range(seeds))}
    (project / "seeds.yaml").write_text(json.dumps({"scripts": {"probe": script}}))
    for seed in (pauses := (0, seeds // 2)):
        (folder / f"hold-{seed}").touch()
    command = [*SARTO, "run", "seeds.yaml", "--site", "local", "--workspace", "runs", ONE_AT_A_TIME]
    log = folder / "run.log"
    with log.open("w") as said, subprocess.Popen(command, cwd=project, stdout=said, stderr=said) as run:
        try:
            for seed in pauses:
                while not (folder / f"held-{seed}").exists():
                    assert run.poll() is None, log.read_text()
                    time.sleep(0.2)
                time_status(project, seeds)
                (folder / f"hold-{seed}").unlink()
            assert run.wait() == 0, log.read_text()
        finally:
            run.terminate()
    time_status(project, seeds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", type=int, nargs="+", default=[50, 500])
    parser.add_argument("--keep", type=Path, help="Leave the runs in this new folder.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for seeds in options.seeds:
            measure(Path(options.keep or folder).resolve() / str(seeds), seeds)


if __name__ == "__main__":
    main()
