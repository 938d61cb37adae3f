"""The limit of an account or a QOS that holds a job back, with the controller's own count against it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from sarto.slurm.commands import run_slurm
from sarto.slurm.query.squeue import JobRequest, QueuedJob

# The first part of a reason that matches names the setting, as `scontrol show assoc_mgr` spells it.
_SETTINGS = {
    "Grp.*RunMinutes": "GrpTRESRunMins",
    "Grp.*Minutes": "GrpTRESMins",
    "GrpJobs": "GrpJobs",
    "GrpWall": "GrpWall",
    "Grp": "GrpTRES",
    "JobsPerUser": "MaxJobsPU",
    "PerUser": "MaxTRESPU",
    "JobsPerAccount": "MaxJobsPA",
    "PerAccount": "MaxTRESPA",
    "Wall": "MaxWallPJ",
    "MinutesPerJob": "MaxTRESMinsPJ",
    "PerJob": "MaxTRESPJ",
    "PerNode": "MaxTRESPN",
    "MaxJobs": "MaxJobs",
    "QOSMin": "MinTRESPJ",
}
_RESOURCES = {"GRES": "gres/", "C(pu|PU)": "cpu", "Mem": "mem", "Billing": "billing", "(?<!Per)Node": "node"}


class SiteLimit(NamedTuple):
    owner: str
    """Such as `QOS normal` or `account physics`."""
    setting: str
    resource: str | None
    """A TRES such as `cpu`, `gres/gpu` or `mem`, which is in mebibytes."""
    allowed: int
    used: int | None


def find_limits(job: QueuedJob, request: JobRequest) -> list[SiteLimit]:
    """Every limit of the kind that the job's reason names. `PrivateData=usage` hides those of others."""
    reason = job.reason
    setting = next((name for part, name in _SETTINGS.items() if re.search(part, reason)), None)
    if setting is None or not reason.startswith(("Assoc", "QOS", "Max")):
        return []
    resource = next((name for part, name in _RESOURCES.items() if re.search(part, reason)), "")
    if reason.startswith("Assoc"):
        records = _associations(job.user, job.account or "", job.partitions)
    else:
        records = _qos(job, request)
    found = (limit for owner, text in records for limit in parse_limits(owner, text, setting))
    return [limit for limit in found if (limit.resource or resource).startswith(resource)]


def exceeded_limits(qos: str, minutes: int, resources: Mapping[str, int]) -> list[SiteLimit]:
    """A QOS's limits for one job that a request is over. Only with `DenyOnLimit` does sbatch refuse it."""
    asked: dict[str | None, int] = dict([(None, minutes), *resources.items()])
    return [
        limit._replace(used=asked[limit.resource])
        for record in _records("QOS=", "flags=qos", f"qos={qos}")
        for setting in ("MaxWallPJ", "MaxTRESPJ")
        for limit in parse_limits(f"QOS {qos}", record, setting)
        if asked.get(limit.resource, 0) > limit.allowed
    ]


def parse_limits(owner: str, text: str, setting: str) -> Iterator[SiteLimit]:
    """A value is `4`, `4(3)` with 3 in use, or `N(3)` for no limit, alone or in a list of resources."""
    for value in re.findall(rf"(?<!\S){setting}=(\S*)", text)[:1]:
        for item in value.split(","):
            if match := re.fullmatch(r"(?:(.+)=)?(\d+)(?:\((\d+)[.\d]*\))?", item):
                yield SiteLimit(owner, setting, match[1], int(match[2]), int(match[3]) if match[3] else None)


def _associations(user: str, account: str, partitions: Sequence[str]) -> Iterator[tuple[str, str]]:
    """The user's own, then the account's and each of its parents'."""
    seen: list[str] = []
    while account and account not in seen:
        seen.append(account)
        parent = ""
        for record in reversed(_records("ClusterName=", "flags=assoc", f"accounts={account}")):
            if not (head := re.match(r"\S* Account=(.*?) UserName=([^\s(]*)\S* Partition=(\S*)", record)):
                continue
            if not head[2]:
                parent = "".join(re.findall(r"ParentAccount=([^\s(]*)", record)[:1])
                yield f"account {account}", record
            elif len(seen) == 1 and head[2] == user and head[3] in ("", *partitions):
                yield f"user {user} in account {account}", record
        account = parent


def _qos(job: QueuedJob, request: JobRequest) -> Iterator[tuple[str, str]]:
    """The partitions' and the job's, each without the counts of other users and accounts."""
    shown = "".join(run_slurm(["scontrol", "--all", "show", "partition", name]) for name in job.partitions)
    names = [name for name in (*re.findall(r"\bQoS=(\S+)", shown), request.qos) if name and name != "N/A"]
    for record in _records("QOS=", "flags=qos", f"qos={','.join(names)}") if names else ():
        general, _, rest = record.partition("Account Limits")
        accounts, _, users = rest.partition("User Limits")
        # Later versions put the user's name before the number.
        user = rf"(?:\S*\()?{re.escape(request.uid)}\)?"
        own = (_block(accounts, re.escape(job.account or "")), _block(users, user))
        yield f"QOS {general.partition('(')[0]}", "\n".join((general, *own))


def _records(start: str, *options: str) -> list[str]:
    return run_slurm(["scontrol", "show", "assoc_mgr", *options]).split(f"\n{start}")[1:]


def _block(text: str, heading: str) -> str:
    """The lines that are indented under a heading."""
    match = re.search(rf"^( +){heading}\n((?:\1 .*\n?)*)", text, re.MULTILINE)
    return match[2] if match else ""
