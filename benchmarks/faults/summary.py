"""The logs as tables, and the verdict."""

from collections import Counter
from collections.abc import Mapping

from benchmarks.faults.deck import KINDS, PHASES
from benchmarks.faults.log import Log


def summarise(logs: Mapping[str, Log]) -> list[str]:
    """Print what was dealt and what came of it. Return what is wrong."""
    faults, reruns, problems = {name: log.read("fault") for name, log in logs.items()}, [], []
    every = [fault for own in faults.values() for fault in own]
    phases = (*PHASES, "another stage")
    rows = [["Fault", *logs, *phases, "all", "run again"]]
    for name, log in logs.items():
        reruns += log.read("rerun")
        problems += [
            f"{name} ended after a {r['kind']}: {r['why']}" for r in log.read("rerun") if not r["by_design"]
        ]
        problems += [f"{name}: {file} differs" for each in log.read("round") for file in each["different"]]
        if [record["event"] for record in log.read("fault", "round")][-1:] != ["round"]:
            problems.append(f"{name} has not finished. The same command continues it.")
    for kind in (*KINDS, "all"):
        counts = [
            sum(kind in (fault["kind"], "all") for fault in own) for own in (*faults.values(), every, reruns)
        ]
        by_phase = Counter(fault["phase"] for fault in every if kind in (fault["kind"], "all"))
        rows.append([kind, *counts[:-2], *(by_phase[phase] for phase in phases), *counts[-2:]])
    for row in rows:
        print(
            f"{row[0]:18}",
            *(f"{cell:>{len(title)}}" for cell, title in zip(row[1:], rows[0][1:], strict=True)),
            sep="  ",
        )
    for name, log in logs.items():
        rounds = log.read("round")
        files, different = sum(r["files"] for r in rounds), sum(len(r["different"]) for r in rounds)
        print(
            f"{name}: {len(rounds)} runs, {files} files compared, {different} different. "
            f"{len(log.read('miss'))} faults hit nothing, and are not counted."
        )
    return problems
