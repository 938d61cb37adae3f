"""Why a job waits, in plain words."""

import re
from functools import lru_cache
from typing import Literal

WaitKind = Literal["resources", "limit", "dependency", "held"]

_KNOWN: dict[str, tuple[WaitKind, str]] = {
    "": ("resources", "the scheduler has yet to look at it"),
    "None": ("resources", "the scheduler has yet to look at it"),
    "SchedDefer": ("resources", "the scheduler has yet to look at it"),
    "Resources": ("resources", "what it asked for is in use"),
    "Priority": ("resources", "other jobs are ahead of it"),
    "Licenses": ("resources", "a licence that it needs is in use"),
    "Reservation": ("resources", "its reservation is not available yet"),
    "Cleaning": ("resources", "its last try is being cleaned up"),
    "Prolog": ("resources", "its nodes are being prepared"),
    "NodeDown": ("resources", "a node that it needs is down"),
    "PartitionDown": ("resources", "its partition is down"),
    "PartitionInactive": ("resources", "its partition is closed"),
    "Dependency": ("dependency", "it waits for another job"),
    "DependencyNeverSatisfied": (
        "dependency",
        "it will never start: a job that it needs did not end as required",
    ),
    "BeginTime": ("held", "its start time has not come"),
    "JobHeldUser": ("held", "its owner has put it on hold"),
    "JobHeldAdmin": ("held", "an administrator has put it on hold"),
    "JobHoldMaxRequeue": ("held", "it is on hold after too many restarts"),
    "ReservationDeleted": ("held", "it is on hold since its reservation was deleted"),
    "JobArrayTaskLimit": ("limit", "its array runs all the tasks it may at once"),
    "PartitionTimeLimit": ("limit", "it asks for more time than its partition allows"),
    "PartitionNodeLimit": ("limit", "its partition does not allow that number of nodes"),
    "PartitionConfig": ("limit", "it asks for more than its partition has"),
    "BadConstraints": ("limit", "no node matches what it asks for"),
    "MaxMemPerLimit": ("limit", "it asks for more memory than is allowed"),
    "InvalidAccount": ("limit", "its account is not valid"),
    "InvalidQOS": ("limit", "its QOS is not valid"),
    "AccountNotAllowed": ("limit", "its account may not use this partition"),
    "QOSNotAllowed": ("limit", "its QOS may not use this partition"),
    "QOSUsageThreshold": ("limit", "its account has used more than its fair share"),
    "AccountingPolicy": ("limit", "a limit of its account holds it back"),
}
_CONDITIONS = {
    "after": "start",
    "afterany": "end",
    "afterok": "succeed",
    "afternotok": "fail",
    "aftercorr": "succeed",
    "afterburstbuffer": "end and empty its burst buffer",
}

# Slurm has well over a hundred reasons for limits, all built from the same few words.
_LIMIT = re.compile(r"(QOS|Assoc|Max)")
_LIMITED = {
    "GRES": "GPU",
    "Cpu": "CPU",
    "CPU": "CPU",
    "Mem": "memory",
    "Node": "node",
    "Billing": "billing",
    "Energy": "energy",
    "License": "licence",
    "Wall": "time",
    "Time": "time",
    "Jobs": "job",
    "JobLimit": "job",
}


def explain_reason(reason: str) -> str:
    """A clause in lower case, such as "other jobs are ahead of it". An unknown reason stays as it is."""
    return _read(reason)[1]


def explain_dependency(text: str) -> str:
    """From `afterok:7(unfulfilled),afterany:8_*`: "job 7 must succeed and every task of array 8 must end"."""
    joint = " or " if "?" in text else " and "
    if "(failed)" in text:  # That clause has an "and" of its own.
        joint = f";{joint}" if "?" in text else "; "
    return joint.join(map(_explain_condition, re.split("[,?]", text)))


def _explain_condition(text: str) -> str:
    if text.startswith("singleton"):
        return "its owner's earlier jobs of the same name must end"
    match = re.fullmatch(r"(\w+):([\d_*]+)(?:\+(\d+))?(?:\((\w+)\))?", text)
    if not match or match[1] not in _CONDITIONS:
        return text
    kind, job, minutes, outcome = match.groups()
    if kind == "aftercorr":
        job = f"the matching task of array {job.removesuffix('_*')}"
    else:
        job = f"every task of array {job[:-2]}" if job.endswith("_*") else f"job {job}"
    if outcome == "failed":
        return f"{job} had to {_CONDITIONS[kind]}, and did not"
    return f"{job} must {_CONDITIONS[kind]}" + (f", {minutes} min before" if minutes else "")


def wait_kind(reason: str) -> WaitKind:
    return _read(reason)[0]


@lru_cache(maxsize=1024)
def _read(reason: str) -> tuple[WaitKind, str]:
    if reason in _KNOWN:
        return _KNOWN[reason]
    # These come as sentences, which some versions write with underscores.
    sentence = reason.replace("_", " ").lower()
    if "reserved for maintenance" in sentence:
        return "resources", "it would not end before planned maintenance"
    if sentence.startswith(("reqnodenotavail", "nodes required for job")):
        return "resources", "nodes that it needs are down, drained or reserved"
    if "held" in sentence:
        return "held", "it is on hold after " + ("a failed launch" if "fail" in sentence else "a requeue")
    if _LIMIT.match(reason):
        return "limit", _explain_limit(reason)
    return "resources", reason


def _explain_limit(reason: str) -> str:
    what = next((word for part, word in _LIMITED.items() if part in reason), "resource")
    owner = "QOS" if reason.startswith("QOS") and "PerAccount" not in reason else "account"
    if reason.startswith("QOSMin"):
        return f"it is under its QOS's {what} minimum"
    if "PerJob" in reason or "PerNode" in reason:
        return f"it asks for more than its {owner}'s {what} limit for one job"
    if "Minutes" in reason and "RunMinutes" not in reason:
        return f"its {owner} has too few {what} hours left"
    return f"its {'owner' if 'PerUser' in reason else owner} has reached a {what} limit"
