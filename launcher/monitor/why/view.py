"""A job's explanation in words, and as JSON."""

import pwd
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from sarto.launcher.monitor.queue.filters import ENDINGS, is_held
from sarto.launcher.monitor.queue.snapshot import SARTO_NAME, kind_of_wait, waited, why_waiting
from sarto.launcher.monitor.sheet import Listing, Sheet, Value, counted, memory, moment, percent, span
from sarto.launcher.monitor.usage.totals import cpu_efficiency, memory_efficiency
from sarto.launcher.monitor.why.advice import SHORTEST_JUDGED, outcome
from sarto.launcher.monitor.why.explanation import Explanation, Waiting
from sarto.launcher.monitor.why.fit import NodeFit, PartitionFit, Shortage
from sarto.slurm.query.limits import SiteLimit
from sarto.slurm.query.sacct import AccountedJob
from sarto.slurm.query.squeue import QueuedJob

FORMAT = 1
Fact = tuple[str, str]
_JOBS_IN_THE_WAY = 5


def why_sheet(found: Explanation) -> Sheet:
    job, facts = found.job, list(_identity(found))
    listings: list[Listing] = []
    if found.waiting and isinstance(job, QueuedJob):
        facts += _waiting(found, job, found.waiting)
        listings += _waiting_listings(found.waiting, found.at)
    else:
        facts += _started(found)
    if found.restarts:
        facts.append(("Restarts", f"{found.restarts:,}"))
        rows: list[list[Value]] = [
            [n, moment(one.start), span(one.elapsed), one.node_list or "-", _outcome(one)]
            for n, one in enumerate(found.tries, 1)
        ]
        listings.append(Listing("Tries", ["TRY", "STARTED", "TIME", "NODES", "OUTCOME"], rows))
    facts += _next_time(found)
    if name := SARTO_NAME.fullmatch(job.name):
        facts.append(
            ("Sarto", f"Its owner sees more with `sarto status {name[1]}`. Its site file sets its resources.")
        )
    return Sheet(_headline(found), facts, listings, list(dict.fromkeys(found.notes)))


def why_json(found: Explanation) -> dict[str, Any]:
    job = found.job
    accounted = isinstance(job, AccountedJob) and job
    return {
        "format": FORMAT,
        "at": found.at,
        "id": job.id,
        "name": job.name,
        "user": job.user,
        "state": job.state,
        "summary": _headline(found),
        "exit_code": job.exit_code if job.state in ENDINGS.values() else None,
        "cpu_efficiency": cpu_efficiency(accounted) if accounted else None,
        "memory_efficiency": memory_efficiency(accounted) if accounted else None,
        "restarts": found.restarts,
        "parts": found.parts,
        "tries": _plain(found.tries),
        "advice": _plain(found.advice),
        "waiting": _plain(vars(found.waiting))
        | {"reason": job.reason, "priority": job.priority, "expected_start": job.start}
        | {"in_the_way": [other.id for other in found.waiting.in_the_way]}
        if found.waiting and isinstance(job, QueuedJob)
        else None,
        "notes": found.notes,
    }


def _plain(value: Any) -> Any:
    """JSON would write a named tuple as a list."""
    value = value._asdict() if hasattr(value, "_asdict") else value
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return [_plain(item) for item in value] if isinstance(value, list) else value


def _headline(found: Explanation) -> str:
    job = found.job
    if found.waiting and isinstance(job, QueuedJob):
        fits, why = found.waiting.fits, why_waiting(job)
        if all(fit.short for fit in fits) and (short := " and ".join(_scarce(fits))):
            why = f"its nodes are short of {short}" + (f", and {why}" if job.reason != "Resources" else "")
        return f"Job {job.id} waits: {why}."
    if job.state in ENDINGS.values():
        when = f"after {span(job.elapsed)}" if job.start else "before it started"
        return f"Job {job.id} {_outcome(job)} {when}."
    return f"Job {job.id} is {job.state.lower()}."


def _scarce(fits: Sequence[PartitionFit]) -> Iterable[str]:
    overall = [one.resource for fit in fits for one in fit.short if one.resource != "nodes"]
    nodes = (node for fit in fits for node in fit.nodes if not node.obstacle)
    return dict.fromkeys(overall or [one.resource for node in nodes for one in node.short])


def _outcome(job: QueuedJob | AccountedJob) -> str:
    text = outcome(job.state, job.exit_code)
    if isinstance(job, AccountedJob) and (who := job.cancelled_by):
        with suppress(KeyError, ValueError, OverflowError):
            who = pwd.getpwuid(int(who)).pw_name
        return f"{text} by {who}"
    return text


def _identity(found: Explanation) -> Iterator[Fact]:
    job, qos = found.job, found.request and found.request.qos
    yield "Name", job.name
    place = {"account": job.account, "partition": ",".join(job.partitions), "QOS": qos}
    yield "Owner", ", ".join([job.user, *(f"{name} {value}" for name, value in place.items() if value)])
    if found.parts:
        counts = ", ".join(f"{count:,} {state.lower()}" for state, count in found.parts.items())
        yield "All its parts", f"{counts}. What follows is about {job.id}."
    if job.cpus:
        amounts = [counted(job.cpus, "CPU"), f"{memory(job.memory_bytes)} of memory"]
        amounts += [
            counted(count, name) for name, count in (("GPU", job.gpus), ("shard", job.shards)) if count
        ]
        where = job.node_list or counted(job.nodes, "node")
        limit = f", for up to {span(job.time_limit)}" if job.time_limit else ""
        yield "Asks for" if found.waiting else "Allocated", f"{', '.join(amounts)} on {where}{limit}"


def _waiting(found: Explanation, job: QueuedJob, waiting: Waiting) -> Iterator[Fact]:
    yield "Waited", f"{span(waited(job, found.at))}. Slurm's reason is {job.reason}."
    for fit in waiting.fits:
        yield "Room", f"{fit.partition}: {_room(fit)}"
    if job.reason == "PartitionTimeLimit":
        limits = ", ".join(
            f"{name} allows {span(limit)}" for name, limit in waiting.partition_time_limits.items()
        )
        yield (
            "Limit",
            f"{limits}. Lower the job's with `scontrol update JobId={_whole(job)} TimeLimit=MINUTES`.",
        )
    elif job.reason == "JobArrayTaskLimit" and "%" in job.id:
        yield "Limit", f"{job.id.partition('%')[2].rstrip(']')} tasks at once, as its --array asks."
    elif is_held(job):
        who = "An administrator" if job.reason == "JobHeldAdmin" else "Its owner"
        yield "What to do", f"{who} can release it with `scontrol release {_whole(job)}`."
    elif job.reason == "DependencyNeverSatisfied":
        yield "What to do", f"Cancel it with `scancel {_whole(job)}`, and submit it again."
    if waiting.ahead is not None:
        yield "Priority", _priority(job, waiting)
    if share := waiting.fair_share:
        text = f"{share.factor:.2f}, on a scale from 0 to 1."
        if share.share is not None and share.usage is not None:
            text += (
                f" Its owner has {percent(share.share)} of the shares and {percent(share.usage)} of the use."
            )
        yield "Fair share", text
    if job.start and job.start > found.at:
        nodes = f", on {found.request.planned_nodes}" if found.request and found.request.planned_nodes else ""
        hedge = "" if job.reason == "BeginTime" else " Slurm assumes that jobs run to their time limits."
        yield "Expected start", f"{moment(job.start)}, in {span(job.start - found.at)}{nodes}.{hedge}"
    elif kind_of_wait(job) in ("resources", "limit"):
        yield "Expected start", "Slurm has no estimate."


def _whole(job: QueuedJob) -> str:
    return job.id.partition("_[")[0]


def _room(fit: PartitionFit) -> str:
    if not fit.short:
        return "enough is free now. Slurm may be keeping it for another job or for a reservation."
    if fit.short[0].resource == "nodes":
        _, needed, free = fit.short[0]
        return f"it needs {counted(needed, 'node')}, and {free or 'none'} can take it now."
    return f"the nodes that can take it are short of {'; '.join(_shortage([one]) for one in fit.short)}."


def _priority(job: QueuedJob, waiting: Waiting) -> str:
    ahead = (
        f"{counted(waiting.ahead, 'waiting job')} ahead of it."
        if waiting.ahead
        else "No waiting job is ahead of it."
    )
    if waiting.factors is None:
        return f"{ahead} This site orders jobs by submission, with no fair share."
    factors = ", ".join(f"{name} {points:,}" for name, points in waiting.factors.items())
    return f"{job.priority:,}{f' ({factors})' if factors else ''}. {ahead}"


def _waiting_listings(waiting: Waiting, now: int) -> Iterator[Listing]:
    alike: dict[object, list[NodeFit]] = {}
    for node in {node.name: node for fit in waiting.fits for node in fit.nodes if not node.fits}.values():
        alike.setdefault(node.obstacle or tuple(one.resource for one in node.short), []).append(node)
    rows: list[list[Value]] = []
    for nodes in sorted(alike.values(), key=lambda nodes: (bool(nodes[0].obstacle), len(nodes[0].short))):
        names = ", ".join(node.name for node in nodes[:3]) + (f" +{len(nodes) - 3}" if len(nodes) > 3 else "")
        shortages = zip(*(node.short for node in nodes), strict=False)
        rows.append([names, nodes[0].obstacle or "; ".join(map(_shortage, shortages))])
    yield Listing("Nodes that cannot take it", ["NODES", "SHORT OF"], rows)
    rows = [
        [
            job.id,
            job.user,
            job.node_list or "-",
            job.cpus,
            memory(job.memory_bytes),
            job.gpus,
            span(job.end and job.end - now),
        ]
        for job in waiting.in_the_way[:_JOBS_IN_THE_WAY]
    ]
    headers = ["JOB", "USER", "NODES", "CPUS", "MEMORY", "GPUS", "TIME LEFT"]
    yield Listing("Next to end on those nodes", headers, rows)
    rows = [
        [
            f"{limit.setting} {limit.resource or ''}".strip(),
            limit.owner,
            *(_limited(limit, n) for n in (limit.allowed, limit.used)),
        ]
        for limit in waiting.limits
    ]
    yield Listing("Limits", ["SETTING", "SET ON", "LIMIT", "IN USE"], rows)


def _shortage(alike: Sequence[Shortage]) -> str:
    """One resource's, on several nodes."""
    write = memory if alike[0].resource == "memory" else "{:,}".format
    most = "at most " * (len({one.free for one in alike}) > 1)
    resource, needed, free = max(alike, key=lambda one: one.free)
    return f"{resource} (needs {write(needed)}, {most}{write(free)} free)"


def _limited(limit: SiteLimit, amount: int | None) -> Value:
    if amount is None:
        return "-"
    if "Mins" in limit.setting or "Wall" in limit.setting:
        return f"{amount:,} min"
    return memory(amount << 20) if limit.resource == "mem" else amount


def _started(found: Explanation) -> Iterator[Fact]:
    job, ended = found.job, found.job.state in ENDINGS.values()
    if job.start:
        wait = f", after a wait of {span(job.start - job.eligible)}" if job.eligible else ""
        yield "Started", moment(job.start) + wait
    if ended:
        status, _, signal = job.exit_code.partition(":")
        ending = f", with exit status {status}" + (f" and signal {signal}" if signal not in ("", "0") else "")
        yield "Ended", moment(job.end) + (ending if job.start else "")
    if not job.start:
        return
    limit = f" of {span(job.time_limit)} ({percent(job.elapsed / job.time_limit)})" if job.time_limit else ""
    yield "Time", span(job.elapsed) + limit
    if not ended:
        if isinstance(job, QueuedJob) and job.comment:
            yield "Comment", job.comment
        yield (
            "Efficiency",
            f"Slurm records it when the job ends. Its owner can look now with `sstat -a {job.id}`.",
        )
    elif isinstance(job, AccountedJob):
        cpu, size = cpu_efficiency(job), memory_efficiency(job)
        busy = f"{percent(cpu)}: {(cpu or 0) * job.cpus:.1f} of {counted(job.cpus, 'CPU')} busy on average"
        peak = (
            f"{percent(size)}: a peak of {memory(job.peak_memory_bytes or 0)} of {memory(job.memory_bytes)}"
        )
        yield "CPU efficiency", busy if cpu else "not measured"
        yield "Memory efficiency", peak if size else "not measured"
        if job.gpus or job.shards:
            use = job.peak_gpu_percent
            yield "GPU use", "not measured" if use is None else f"a peak of {use}%, summed over a task's GPUs"


def _next_time(found: Explanation) -> Iterator[Fact]:
    job = found.job
    lines = [f"{one.option}. {one.why}" if one.option else one.why for one in found.advice]
    if not lines and isinstance(job, AccountedJob) and job.state == "COMPLETED":
        brief = job.elapsed < SHORTEST_JUDGED
        lines = [
            "It ran too briefly to judge its request." if brief else "Nothing measured calls for a change."
        ]
    if job.state == "FAILED" and not (isinstance(job, AccountedJob) and job.step_out_of_memory):
        lines.insert(0, "Slurm does not know the cause. Read the job's output.")
    yield from (("" if n else "Next time", line) for n, line in enumerate(lines))
