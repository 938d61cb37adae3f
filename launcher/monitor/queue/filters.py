"""Which jobs and nodes to show."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from sarto.configs.errors import InputError, suggest
from sarto.slurm.query.nodes import Partition
from sarto.slurm.query.reasons import wait_kind
from sarto.slurm.query.sacct import AccountedJob
from sarto.slurm.query.squeue import QueuedJob

# The states of a job that has not left the queue, by `squeue`'s short forms.
STATES = {
    "PD": "PENDING",
    "R": "RUNNING",
    "S": "SUSPENDED",
    "ST": "STOPPED",
    "CG": "COMPLETING",
    "CF": "CONFIGURING",
    "RQ": "REQUEUED",
    "RH": "REQUEUE_HOLD",
    "RF": "REQUEUE_FED",
    "RD": "RESV_DEL_HOLD",
    "RS": "RESIZING",
    "SE": "SPECIAL_EXIT",
    "SI": "SIGNALING",
    "SO": "STAGE_OUT",
}
ENDINGS = {
    "CD": "COMPLETED",
    "F": "FAILED",
    "CA": "CANCELLED",
    "TO": "TIMEOUT",
    "OOM": "OUT_OF_MEMORY",
    "NF": "NODE_FAIL",
    "BF": "BOOT_FAIL",
    "DL": "DEADLINE",
    "PR": "PREEMPTED",
    "RV": "REVOKED",
}
_ON_HOLD = ("REQUEUE_HOLD", "RESV_DEL_HOLD", "SPECIAL_EXIT")
WAITING = ("PENDING", "REQUEUED", *_ON_HOLD)


@dataclass(frozen=True)
class Filter:
    """An empty set lets everything through."""

    users: frozenset[str] = frozenset()
    accounts: frozenset[str] = frozenset()
    partitions: frozenset[str] = frozenset()
    states: frozenset[str] = frozenset()
    """Slurm's own, and `HELD`."""

    def covers(self, job: QueuedJob | AccountedJob) -> bool:
        """States are left aside: they choose the jobs to list, not those to sum up."""
        return (
            (not self.users or job.user in self.users)
            and (not self.accounts or job.account in self.accounts)
            and (not self.partitions or not self.partitions.isdisjoint(job.partitions))
        )

    def shows(self, job: QueuedJob | AccountedJob) -> bool:
        in_state = not self.states or job.state in self.states or ("HELD" in self.states and is_held(job))
        return in_state and self.covers(job)

    def choose(self, partitions: Sequence[Partition]) -> Sequence[Partition]:
        if not self.partitions or not partitions:
            return partitions
        names = [partition.name for partition in partitions]
        for name in sorted(self.partitions.difference(names)):
            raise InputError(f"The cluster has no partition '{name}'. {suggest(name, names)}")
        return [partition for partition in partitions if partition.name in self.partitions]


def is_held(job: QueuedJob | AccountedJob) -> bool:
    """Whether it waits until someone releases it."""
    if isinstance(job, QueuedJob) and job.state == "PENDING":
        return wait_kind(job.reason) == "held" and job.reason != "BeginTime"
    return job.state in _ON_HOLD


def parse_filter(
    users: Iterable[str] = (),
    accounts: Iterable[str] = (),
    partitions: Iterable[str] = (),
    states: Iterable[str] = (),
    ended: bool = False,
) -> Filter:
    """From what a user typed: a value can be a list with commas, and a state short or in lower case.

    With `ended`, the states of ended jobs are allowed too.
    """
    wanted = {(STATES | ENDINGS).get(state.upper(), state.upper()) for state in _items(states)}
    past = {*ENDINGS.values(), "ENDED"}
    known = {*STATES.values(), "HELD", *(past if ended else ())}
    for state in sorted(wanted - known):
        if state in past:
            raise InputError(
                f"Ended jobs are not in the queue. List them with `sarto jobs -t {state.lower()}`."
            )
        raise InputError(f"'{state}' is not a state of a job. {suggest(state, known)}")
    if "ENDED" in wanted:
        wanted |= past
    # Slurm keeps accounts in lower case.
    return Filter(_items(users), _items(map(str.lower, accounts)), _items(partitions), frozenset(wanted))


def _items(values: Iterable[str]) -> frozenset[str]:
    return frozenset(item.strip() for value in values for item in value.split(",")) - {""}
