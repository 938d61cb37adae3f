"""Deal random faults to runs on the Slurm sandbox, and compare their results with undisturbed runs'.

    sudo -E python -m benchmarks.faults FOLDER [--seed N] [WORKLOAD=FAULTS ...]

FOLDER gets each workload's log and runs. After Ctrl-C, the same command continues.
"""

import argparse
import multiprocessing
import signal
from pathlib import Path

from benchmarks.faults.campaign import run_campaign
from benchmarks.faults.deck import deal
from benchmarks.faults.log import Log
from benchmarks.faults.summary import find_problems, print_summary
from benchmarks.faults.workloads import WORKLOADS
from sarto.slurm.sandbox.packages import require_root


def main() -> None:
    workloads = {workload.name: workload for workload in WORKLOADS}
    defaults = [f"{workload.name}={workload.faults}" for workload in WORKLOADS]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("counts", nargs="*", default=defaults, help=f"The default is {' '.join(defaults)}")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_intermixed_args()
    counts = dict(word.partition("=")[::2] for word in arguments.counts)
    if not all(name in workloads and count.isdecimal() and int(count) for name, count in counts.items()):
        parser.error(f"Give workloads and their numbers of faults, as in {' '.join(defaults)}")
    require_root()
    folder, campaigns = arguments.folder.resolve(), []
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell has its background jobs ignore it.
    for name, count in counts.items():
        orders = (workloads[name], deal(workloads[name], arguments.seed, int(count)), folder / name)
        campaigns.append(
            multiprocessing.get_context("fork").Process(target=run_campaign, args=orders, name=name)
        )
        campaigns[-1].start()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Each campaign gets it too, and takes its sandbox down.
    for campaign in campaigns:
        campaign.join()
    print_summary(logs := {name: Log(folder / name / "log.jsonl") for name in counts})
    problems = [problem for name, log in logs.items() for problem in find_problems(name, log)]
    problems += [f"{campaign.name} was cut short." for campaign in campaigns if campaign.exitcode]
    if problems:
        raise SystemExit("\n".join(problems))
    print("Every result equals the undisturbed run's, byte for byte.")


if __name__ == "__main__":
    main()
