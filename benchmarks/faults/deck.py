"""Which faults a workload is dealt, from a seed."""

import itertools
import random
from dataclasses import dataclass

from benchmarks.faults.workloads import Workload

KINDS = ("preemption", "lost node", "controller outage", "killed rank", "killed worker", "full disk")
PHASES = START_UP, TRAINING, SAVING = ("start-up", "training", "saving")


@dataclass(frozen=True)
class Fault:
    number: int
    kind: str
    phase: str
    """The one that it waits for."""
    delay: float
    """How long it first lets that phase go on, from 0 to 1."""
    pick: float
    """Which node or process it takes, or how long an outage lasts, from 0 to 1."""


def deal(workload: Workload, seed: int, count: int) -> list[Fault]:
    """Every kind in every phase, shuffled, and then again. A larger count begins with the same faults."""
    draw, faults = random.Random(f"{seed} {workload.name}"), list[Fault]()
    kinds = [kind for kind in KINDS if workload.workers or kind != "killed worker"]
    pairs = list(itertools.product(kinds, PHASES))
    while len(faults) < count:
        for kind, phase in draw.sample(pairs, len(pairs)):
            faults.append(Fault(len(faults) + 1, kind, phase, draw.random(), draw.random()))
    return faults[:count]
