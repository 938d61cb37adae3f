"""Which part of the queue to show."""

from collections.abc import Iterable
from dataclasses import dataclass

from sarto.configs.errors import InputError, suggest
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


@dataclass(frozen=True)
class Filter:
    """An empty set lets everything through."""

    users: frozenset[str] = frozenset()
    accounts: frozenset[str] = frozenset()
    partitions: frozenset[str] = frozenset()
    states: frozenset[str] = frozenset()

    def covers(self, job: QueuedJob | AccountedJob) -> bool:
        """States are left aside: they choose among the queue's jobs, not those of the past."""
        return (
            (not self.users or job.user in self.users)
            and (not self.accounts or job.account in self.accounts)
            and (not self.partitions or not self.partitions.isdisjoint(job.partitions))
        )

    def shows(self, job: QueuedJob) -> bool:
        return self.covers(job) and (not self.states or job.state in self.states)


def parse_filter(
    users: Iterable[str] = (),
    accounts: Iterable[str] = (),
    partitions: Iterable[str] = (),
    states: Iterable[str] = (),
) -> Filter:
    """From what a user typed: a value can be a list with commas, and a state short or in lower case."""
    wanted = frozenset(STATES.get(state.upper(), state.upper()) for state in _items(states))
    for state in sorted(wanted.difference(STATES.values())):
        raise InputError(f"'{state}' is not a state of a job in the queue. {suggest(state, STATES.values())}")
    # Slurm keeps accounts in lower case.
    return Filter(_items(users), _items(map(str.lower, accounts)), _items(partitions), wanted)


def _items(values: Iterable[str]) -> frozenset[str]:
    return frozenset(item.strip() for value in values for item in value.split(",")) - {""}
