"""The logs as a table, and the verdict."""

from collections.abc import Mapping

from benchmarks.faults.deck import KINDS, PHASES
from benchmarks.faults.log import Log

_LIMITS = ("times in a row and saved nothing", "was lost (trial-", "were lost (trial-")
"""A run ends by design after too many restarts that save nothing, or deaths of one trial."""


def find_problems(name: str, log: Log) -> list[str]:
    problems = [f"{name}: {file} differs" for each in log.read("round") for file in each["different"]]
    for rerun in log.read("rerun"):
        causes = ("The disk or your quota",) if rerun["kind"] == "full disk" else _LIMITS
        if not any(cause in rerun["why"] for cause in causes):
            problems.append(f"{name} ended after a {rerun['kind']}: {rerun['why']}")
    if [record["event"] for record in log.read("fault", "round")][-1:] != ["round"]:
        problems.append(f"{name} has not finished. The same command continues it.")
    return problems


def print_summary(logs: Mapping[str, Log]) -> None:
    faults = [fault for log in logs.values() for fault in log.read("fault")]
    columns = {name: log.read("fault") for name, log in logs.items()}
    columns |= {phase: [f for f in faults if f["phase"] == phase] for phase in (*PHASES, "another stage")}
    columns |= {"all": faults, "run again": [rerun for log in logs.values() for rerun in log.read("rerun")]}
    print(" " * 17, *columns, sep="  ")
    for kind in (*KINDS, "all"):
        counts = {title: sum(kind in (r["kind"], "all") for r in own) for title, own in columns.items()}
        print(f"{kind:17}", *(f"{count:{len(title)}}" for title, count in counts.items()), sep="  ")
    for name, log in logs.items():
        rounds = log.read("round")
        files, different = sum(r["files"] for r in rounds), sum(len(r["different"]) for r in rounds)
        print(
            f"{name}: {len(rounds)} runs, {files} files compared, {different} different. "
            f"{len(log.read('miss'))} faults hit nothing, and were dealt again."
        )
