"""A snapshot of the queue, laid out for a terminal of 80 columns or more."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from rich.console import Console, Group
from rich.text import Text

from sarto.configs.units import format_duration
from sarto.launcher.monitor.queue.snapshot import count_states, fold_arrays
from sarto.launcher.monitor.sheet import (
    Listing,
    Sheet,
    Value,
    counted,
    hours,
    memory,
    moment,
    render_sheet,
    span,
)
from sarto.launcher.monitor.usage.totals import IDLE_PERCENT
from sarto.launcher.monitor.usage.view import totals_listing, unmeasured
from sarto.launcher.terminal import one_line

Record = dict[str, Any]

_WAITS = {
    "resources": "Waiting for resources",
    "limit": "Waiting on a limit",
    "dependency": "Waiting for other jobs",
    "held": "Held or postponed",
}
PARTITIONS = "Partitions: what new jobs can have, of the total"


def queue_sheet(snapshot: Record, rows: int) -> Sheet:
    """Only the first `rows` of each long table are laid out."""
    jobs = fold_arrays(snapshot["jobs"])
    listings = [
        *_partitions(snapshot),
        *_started([job for job in jobs if not job["wait"]], rows),
        *_waiting(jobs, snapshot["at"], rows),
        *_accounting(snapshot["accounting"]),
    ]
    return Sheet(_headline(snapshot), (), listings, messages(snapshot))


def render(snapshot: Record, width: int, limit: int, page: int = 1) -> Group:
    return render_sheet(queue_sheet(snapshot, limit * page), width, limit, page)


def render_screen(snapshot: Record, console: Console, limit: int, page: int = 1) -> Group:
    """The same under its messages, with tables shortened until it fits a screen that cannot scroll."""
    notes = [Text(one_line(message), "yellow") for message in messages(snapshot)]
    rows = min(limit, console.height)
    while True:
        view = Group(*notes, render(snapshot, console.width, rows, page))
        if rows == 1 or len(console.render_lines(view, pad=False)) <= console.height:
            return view
        rows = max(1, rows * 2 // 3)


def messages(snapshot: Record) -> list[str]:
    """What is missing from the view, and why."""
    found = list(dict.fromkeys(note["message"] for note in snapshot["notes"]))
    return [*found, *unmeasured(snapshot["accounting"]["total"])] if snapshot["accounting"] else found


def _headline(snapshot: Record) -> str:
    if (states := count_states(snapshot)) is None:
        return "The queue cannot be read."
    counts = ", ".join(f"{count:,} {state}" for state, count in sorted(states.items(), reverse=True))
    return f"{counts or 'No jobs'} at {moment(snapshot['at'], '%H:%M:%S')}"


def _partitions(snapshot: Record) -> Iterator[Listing]:
    def share(counts: dict[str, int], write: Callable[[int], str] = "{:,}".format) -> Value:
        if not counts["total"]:
            return "-"
        return Text.assemble(
            (write(counts["usable"]), "green" if counts["usable"] else ""), f"/{write(counts['total'])}"
        )

    def note(row: Record) -> str:
        names = {"cpus": "CPU", "gpus": "GPU"}
        blocked = [
            counted(n, name) for key, name in names.items() if (n := row[key]["free"] - row[key]["usable"])
        ]
        return f"{' and '.join(blocked)} free but unusable" if blocked else ""

    sharded = any(row["shards"]["total"] for row in snapshot["partitions"])
    rows: list[list[Value]] = [
        [
            row["name"] + "*" * row["default"] + ("" if row["state"] == "up" else f" ({row['state']})"),
            *(share(row["cpus"]), share(row["memory_bytes"], memory), share(row["gpus"])),
            *([share(row["shards"])] * sharded),
            *(",".join(row["gpu_types"]), note(row)),
        ]
        for row in snapshot["partitions"]
    ]
    yield Listing(
        PARTITIONS, ["PARTITION", "CPUS", "MEMORY", "GPUS", *["SHARDS"] * sharded, "TYPES", "NOTE"], rows
    )

    alike: dict[tuple[str, str], list[Record]] = {}
    for node in snapshot["unavailable_nodes"]:
        alike.setdefault((node["state"], node["reason"] or ""), []).append(node)
    rows = []
    for (state, reason), nodes in alike.items():
        since = min((node["since"] for node in nodes if node["since"]), default=None)
        names = nodes[0]["name"] + (f" +{len(nodes) - 1}" if len(nodes) > 1 else "")
        rows.append([names, state, span(since and snapshot["at"] - since), reason])
    yield Listing("Unavailable nodes", ["NODES", "STATE", "FOR", "REASON"], rows)


def _started(jobs: Sequence[Record], limit: int) -> Iterator[Listing]:
    def size(job: Record) -> tuple[int, int, int]:
        return job["gpus"] * job["tasks"], job["cpus"] * job["tasks"], job["elapsed"]

    jobs = sorted(jobs, key=size, reverse=True)
    headers = ["JOB", "USER", "NAME", "PARTITION", "CPUS", "MEM", "GPUS", "TIME", "LIMIT"]
    for state in sorted({job["state"] for job in jobs}, key=lambda state: (state != "RUNNING", state)):
        alike = [job for job in jobs if job["state"] == state]
        rows = [
            [
                *(_id(job), job["user"], job["name"], job["partitions"][0]),
                *(job["cpus"] * job["tasks"], memory(job["memory_bytes"] * job["tasks"]), _gpus(job)),
                *(span(job["elapsed"]), span(job["time_limit"])),
            ]
            for job in alike[:limit]
        ]
        yield Listing(state.capitalize(), headers, rows, len(alike))
    rows = [
        [_id(job), job["sarto"]["run"], job["sarto"]["stage"], job["sarto"]["status"]]
        for job in jobs
        if job["sarto"] and job["sarto"]["status"]
    ]
    yield Listing("Progress of Sarto's jobs", ["JOB", "RUN", "STAGE", "STATUS"], rows)


def _waiting(jobs: Sequence[Record], now: int, limit: int) -> Iterator[Listing]:
    for kind, title in _WAITS.items():
        waiting = sorted((job for job in jobs if job["wait"] == kind), key=lambda job: -job["waited"])
        rows = [
            [
                _id(job),
                job["user"],
                job["name"],
                _gpus(job),
                span(job["waited"]),
                _why(job, now),
            ]
            for job in waiting[:limit]
        ]
        yield Listing(title, ["JOB", "USER", "NAME", "GPUS", "WAITED", "WHY"], rows, len(waiting))


def _why(job: Record, now: int) -> str:
    if job["start"] and job["start"] > now:
        return f"{job['why']}; due in {span(job['start'] - now)}"
    return str(job["why"])


def _accounting(usage: Record | None) -> Iterator[Listing]:
    if usage is None:
        return
    period = f"{format_duration(usage['end'] - usage['start'])} to {moment(usage['end'], '%H:%M')}"
    for group in ("user", "account"):
        # A site can have no accounts.
        if any(row["name"] for row in usage[f"{group}s"]):
            yield totals_listing(f"Last {period}, by {group}", group, usage[f"{group}s"])
    rows = [
        [job["id"], job["user"], job["name"], job["gpus"], hours(job["gpu_hours"])]
        for job in usage["idle_gpu_jobs"]
    ]
    title = f"Idle GPUs: jobs that never reached {IDLE_PERCENT}% use"
    yield Listing(title, ["JOB", "USER", "NAME", "GPUS", "GPU H"], rows)


def _gpus(job: Record) -> Value:
    return (
        counted(job["shards"] * job["tasks"], "shard") if job["shards"] else int(job["gpus"] * job["tasks"])
    )


def _id(job: Record) -> str:
    return f"{job['array']}_* ({job['tasks']})" if job["tasks"] > 1 else str(job["id"])
