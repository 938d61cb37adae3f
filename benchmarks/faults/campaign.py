"""One workload's part: an undisturbed run, and then disturbed ones until its faults are spent."""

import json
import shutil
import time
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.faults.comparison import differences, digests
from benchmarks.faults.deck import START_UP, TRAINING, Fault
from benchmarks.faults.log import Log
from benchmarks.faults.rig import own_cluster, small_disk
from benchmarks.faults.striking import Strike
from benchmarks.faults.target import Target, find_target
from benchmarks.faults.workloads import Workload, write_inputs
from sarto.jobs.runtime.job import all_jobs
from tests.user import User

_SITE = ("site.check_disk=false", "site.stall_timeout=5m")
_SECONDS_OF_TRAINING = 3
_SECONDS_WITHOUT_A_JOB = 400


def run_campaign(workload: Workload, faults: list[Fault], folder: Path) -> None:
    project, disk, log = folder / "project", folder / "disk", Log(folder / "log.jsonl")
    if not (project / "recipe.yaml").exists():
        project.mkdir(parents=True, exist_ok=True)
        write_inputs(workload, project)
        User(project).write(workload.recipe)
    with small_disk(disk), own_cluster(workload.name) as cluster:
        if not (reference := folder / "undisturbed.json").exists():
            calm = User(project, cluster, folder / "undisturbed")
            calm.sarto("run", "recipe.yaml", "--wait", *_SITE)
            reference.write_text(json.dumps(digests(calm.run())))
        user, expected = User(project, cluster, disk / "runs"), json.loads(reference.read_text())
        while (left := _left(faults, log)) or user.workspace.exists():
            Round(workload, user, log, left).play()
            found, number = digests(user.run()), len(log.read("round")) + 1
            attempts = [attempt for job in all_jobs(user.run().store) for attempt in job.attempts()]
            verdicts = Counter(v.action if (v := attempt.verdict()) else "none" for attempt in attempts)
            shutil.move(user.workspace, folder / f"round-{number}")
            log.add("round", files=len(expected), different=differences(expected, found), starts=verdicts)


def _left(faults: list[Fault], log: Log) -> list[Fault]:
    dealt = {record["number"] for record in log.read("fault")}
    return [fault for fault in faults if fault.number not in dealt]


@dataclass
class Round:
    """One run, from an empty workspace to its report. A fault that hits nothing is dealt again."""

    workload: Workload
    user: User
    log: Log
    left: list[Fault]
    last: Fault | None = None
    """The last fault since `sarto run`."""
    met: set[str] = field(default_factory=set)
    """The short jobs that have had their turn."""

    def play(self) -> None:
        while True:
            self.user.sarto("run", "recipe.yaml", *_SITE)
            self.last = None
            self._disturb_the_queue()
            if (status := self.user.status())["state"] == "done":
                return
            ended = [stage for stage in status["stages"] if stage["state"] in ("failed", "stopped")]
            why = "; ".join(f"{stage['why']} {stage['advice'] or ''}".strip() for stage in ended)
            if not self.last:
                raise RuntimeError(f"{self.workload.name} ended with no fault to blame: {why}")
            self.log.add("rerun", after=self.last.number, kind=self.last.kind, why=why)

    def _disturb_the_queue(self) -> None:
        """Until it is empty."""
        store, seen, asked = self.user.run().store, time.monotonic(), 0.0
        while True:
            if target := find_target(self.workload, store, self.user.cluster):
                while target.lives():
                    if fault := self._choose(target):
                        self._aim(fault, target)
                    else:
                        time.sleep(0.5)
                seen = time.monotonic()
            elif time.monotonic() - asked > 3:
                if not (queue := self.user.queue()):
                    return
                if (asked := time.monotonic()) - seen > _SECONDS_WITHOUT_A_JOB:
                    raise RuntimeError(f"No job of {self.workload.name} starts. The queue has {queue}.")
            time.sleep(0.3)

    def _choose(self, target: Target) -> Fault | None:
        """The next that can meet its phase. A short job gets one fault at most."""
        if not target.is_long:
            if target.job.orders.name in self.met:
                return None
            self.met.add(target.job.orders.name)
            return next((f for f in self.left[:2] if f.phase == START_UP and f.kind != "killed worker"), None)
        begun = target.phase() != START_UP
        possible = [fault for fault in self.left if not (begun and fault.phase == START_UP)]
        return next(iter(possible or self.left), None)

    def _aim(self, fault: Fault, target: Target) -> None:
        """Wait for the fault's moment, and strike. Return without, if the job ends first."""
        early = fault.phase == START_UP
        while not early and target.lives() and target.phase() == START_UP:
            time.sleep(0.2)
        spread = (self.workload.start_up if target.is_long else 1) if early else _SECONDS_OF_TRAINING
        due = time.monotonic() + fault.delay * spread
        while target.lives() and (
            time.monotonic() < due or (fault.kind == "killed worker" and not target.workers())
        ):
            time.sleep(0.2)
        target.take_stock()
        while target.lives():
            if early or target.phase() == fault.phase:
                with ExitStack() as lasting, target.frozen():
                    phase, stage = target.phase(), target.stage()
                    if not (stage and target.lives() and (early or phase == fault.phase)):
                        continue
                    strike = Strike(fault, target, self.user.cluster, self.user.workspace.parent)
                    lasting.enter_context(strike.causing())
                return self._note(strike, stage.name, phase)
            time.sleep(0.05 if fault.phase == TRAINING else 0.003)

    def _note(self, strike: Strike, stage: str, phase: str) -> None:
        fault, target = strike.fault, strike.target
        target.since = time.time()
        where = {"stage": stage, "phase": phase if stage == self.workload.stage else "another stage"}
        facts = {"number": fault.number, "kind": fault.kind, "start": target.attempt.folder.name, **where}
        if strike.victim:
            self.last = fault
            self.left.remove(fault)
            self.log.add("fault", **facts, victim=strike.victim)
        else:
            self.log.add("miss", **facts)
