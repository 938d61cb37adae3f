"""What Sarto adds to each one-second trial of a script, and how long `status` takes on that many.

    python -m benchmarks.sweep_overhead [--trials 200]

Trials run one at a time, so the overhead is the stage's whole time less a second a trial. That counts Ray's
start too. The trials are run twice: as a sweep, and as the seeds of a script, which are a stage each.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SARTO = (sys.executable, "-c", "from sarto.launcher.cli import main; main()")
ONE_AT_A_TIME = "site.resources.finetune={cpus_per_node: 1, gpus_per_node: 0}"
TRIAL = 'sleep 1; echo "{\\"score\\": $1}" >> "$SARTO_METRICS"\n'


def sarto(folder: Path, *arguments: str) -> tuple[float, str]:
    started = time.perf_counter()
    printed = subprocess.run([*SARTO, *arguments], cwd=folder, stdout=subprocess.PIPE, text=True, check=True)
    return time.perf_counter() - started, printed.stdout


def measure(folder: Path, name: str, script: dict[str, object], trials: int) -> None:
    (folder / f"{name}.yaml").write_text(json.dumps({"scripts": {name: script}}))
    command = [*SARTO, "run", f"{name}.yaml", "--site", "local", "--workspace", "runs", ONE_AT_A_TIME]
    during, log = [], folder / f"{name}.log"
    with log.open("w") as said, subprocess.Popen(command, cwd=folder, stdout=said, stderr=said) as run:
        while True:
            try:
                assert run.wait(max(5, trials / 5)) == 0, log.read_text()
                break
            except subprocess.TimeoutExpired:
                if (folder / "runs" / name / "plan.json").exists():
                    during.append(sarto(folder, "status", name, "--workspace", "runs")[0])
    after = statistics.median(sarto(folder, "status", name, "--workspace", "runs")[0] for _ in range(5))
    stages = json.loads(sarto(folder, "status", name, "--workspace", "runs", "--json")[1])["stages"]
    timed = stages[:1] if "search" in script else stages[:-1]
    seconds = sum(stage["seconds"] for stage in timed)
    print(
        f"{name}: {trials} trials in {seconds:.1f} s, an overhead of {seconds / trials - 1:.2f} s a trial. "
        f"status: {max(during, default=0):.2f} s at most while it ran, {after:.2f} s afterwards.",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--only", choices=["sweep", "seeds"])
    options = parser.parse_args()
    search = {"metric": "score", "trials": options.trials, "space": {"x": {"uniform": [0, 1]}}}
    scripts = {
        "sweep": {"command": ["sh", "trial.sh", "{x}"], "search": search},
        "seeds": {"command": ["sh", "trial.sh", "{seed}"], "seeds": list(range(options.trials))},
    }
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "trial.sh").write_text(TRIAL)
        for name in [options.only] if options.only else scripts:
            measure(Path(folder), name, scripts[name], options.trials)


if __name__ == "__main__":
    main()
