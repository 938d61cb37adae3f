"""A snapshot of the queue, laid out for a terminal of 80 columns or more."""

import time
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from rich.console import Console, Group, RenderableType
from rich.table import Table
from rich.text import Text

from sarto.configs.units import format_duration
from sarto.launcher.monitor.queue.snapshot import count_states, fold_arrays
from sarto.launcher.monitor.queue.usage import IDLE_PERCENT
from sarto.launcher.terminal import one_line

Record = dict[str, Any]
Cell = str | int | Text

_WAITS = {
    "resources": "Waiting for resources",
    "limit": "Waiting on a limit",
    "dependency": "Waiting for other jobs",
    "held": "Held or postponed",
}
_WRAPPED = {"WHY": 26, "REASON": 26, "STATUS": 36}
# Columns of free text share what a narrow terminal has left, in these proportions.
_ROOM = (
    _WRAPPED
    | {"NAME": 14, "STAGE": 14}
    | dict.fromkeys(("USER", "ACCOUNT", "PARTITION", "NODES", "RUN", "TYPES"), 10)
)


class Listing(NamedTuple):
    title: str
    headers: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    total: int = 0
    """How many rows there would be, where only the first were worth making."""


def lay_out(snapshot: Record, limit: int) -> list[Listing]:
    jobs = fold_arrays(snapshot["jobs"])
    return [
        *_partitions(snapshot),
        *_started([job for job in jobs if not job["wait"]], limit),
        *_waiting(jobs, snapshot["at"], limit),
        *_accounting(snapshot["accounting"]),
    ]


def render(snapshot: Record, width: int, limit: int) -> Group:
    """No table has more than `limit` rows; it then says how many it leaves out."""
    sections = lay_out(snapshot, limit)
    parts: list[RenderableType] = [_headline(snapshot)]
    for title, headers, rows, total in sections:
        if rows:
            # Tables with the same headers line up.
            alike = [row for other in sections if other.headers == headers for row in other.rows[:limit]]
            table = _table(headers, rows[:limit], _widths(headers, alike, width))
            parts += ["", Text(title, "bold"), table]
            if (left_out := max(total, len(rows)) - limit) > 0:
                parts.append(Text(f"and {left_out:,} more", "dim"))
    return Group(*parts)


def render_screen(snapshot: Record, console: Console, limit: int) -> Group:
    """The same under its messages, with tables shortened until it fits a screen that cannot scroll."""
    notes = [Text(one_line(message), "yellow") for message in messages(snapshot)]
    rows = min(limit, console.height)
    while True:
        view = Group(*notes, render(snapshot, console.width, rows))
        if rows == 1 or len(console.render_lines(view, pad=False)) <= console.height:
            return view
        rows = max(1, rows * 2 // 3)


def messages(snapshot: Record) -> list[str]:
    """What is missing from the view, and why."""
    found = list(dict.fromkeys(note["message"] for note in snapshot["notes"]))
    total = (snapshot["accounting"] or {}).get("total")
    if total and total["gpu_hours"] and total["idle_gpu_hours"] is None:
        found.append("Accounting holds no GPU use for these jobs, so idle GPUs are not shown.")
    return found


def _headline(snapshot: Record) -> Text:
    if (states := count_states(snapshot)) is None:
        return Text("The queue cannot be read.", "bold red")
    counts = ", ".join(f"{count:,} {state}" for state, count in sorted(states.items(), reverse=True))
    clock = time.strftime("%H:%M:%S", time.localtime(snapshot["at"]))
    return Text.assemble((counts or "No jobs", "bold"), (f" at {clock}", "dim"))


def _partitions(snapshot: Record) -> Iterator[Listing]:
    def capacity(counts: dict[str, int]) -> list[Cell]:
        if not counts["total"]:
            return ["-"] * 3
        free, off = counts["free"], counts["unavailable"]
        return [
            Text(f"{free:,}", "green" if free else ""),
            counts["used"],
            Text(f"{off:,}", "red" if off else ""),
        ]

    rows = [
        [
            row["name"] + "*" * row["default"] + ("" if row["state"] == "up" else f" ({row['state']})"),
            *capacity(row["cpus"]),
            *capacity(row["gpus"]),
            ",".join(row["gpu_types"]),
        ]
        for row in snapshot["partitions"]
    ]
    headers = ["PARTITION", "CPUS FREE", "USED", "UNAVAIL", "GPUS FREE", "USED", "UNAVAIL", "TYPES"]
    yield Listing("Partitions", headers, rows)

    alike: dict[tuple[str, str], list[Record]] = {}
    for node in snapshot["unavailable_nodes"]:
        alike.setdefault((node["state"], node["reason"] or ""), []).append(node)
    rows = []
    for (state, reason), nodes in alike.items():
        since = min((node["since"] for node in nodes if node["since"]), default=None)
        names = nodes[0]["name"] + (f" +{len(nodes) - 1}" if len(nodes) > 1 else "")
        rows.append([names, state, _span(since and snapshot["at"] - since), reason])
    yield Listing("Unavailable nodes", ["NODES", "STATE", "FOR", "REASON"], rows)


def _started(jobs: Sequence[Record], limit: int) -> Iterator[Listing]:
    def size(job: Record) -> tuple[int, int, int]:
        return job["gpus"] * job["tasks"], job["cpus"] * job["tasks"], job["elapsed"]

    jobs = sorted(jobs, key=size, reverse=True)
    headers = ["JOB", "USER", "NAME", "PARTITION", "CPUS", "GPUS", "TIME", "LIMIT"]
    for state in sorted({job["state"] for job in jobs}, key=lambda state: (state != "RUNNING", state)):
        alike = [job for job in jobs if job["state"] == state]
        rows = [
            [
                *(_id(job), job["user"], job["name"], job["partitions"][0]),
                *(job["cpus"] * job["tasks"], job["gpus"] * job["tasks"]),
                *(_span(job["elapsed"]), _span(job["time_limit"])),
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
                job["gpus"] * job["tasks"],
                _span(job["waited"]),
                _why(job, now),
            ]
            for job in waiting[:limit]
        ]
        yield Listing(title, ["JOB", "USER", "NAME", "GPUS", "WAITED", "WHY"], rows, len(waiting))


def _why(job: Record, now: int) -> str:
    if job["reason"] == "Dependency" and job["dependency"]:
        return str(job["dependency"]).replace("(unfulfilled)", "").replace(",", ", ")
    if job["start"] and job["start"] > now:
        return f"{job['why']}; due in {_span(job['start'] - now)}"
    return str(job["why"])


def _accounting(usage: Record | None) -> Iterator[Listing]:
    if usage is None:
        return
    period = format_duration(usage["end"] - usage["start"])
    headers = ["JOBS", "GPU H", "CPU H", "FAILED", "TIMEOUT", "PREEMPT", "TIME", "MEM"]
    for group in ("user", "account"):
        rows = [
            [
                *(row["name"], row["jobs"], _hours(row["gpu_hours"]), _hours(row["cpu_hours"])),
                *(row["failed"], row["timeouts"], row["preempted"]),
                _share(row["seconds_used"], row["seconds_asked"]),
                _share(row["memory_bytes_used"], row["memory_bytes_asked"]),
            ]
            for row in usage[f"{group}s"]
        ]
        if rows and not rows[0][0] and len(rows) == 1:
            continue  # The site has no accounts.
        legend = " (TIME, MEM: used, of what was asked for)" if group == "user" else ""
        yield Listing(f"Last {period}, by {group}{legend}", [group.upper(), *headers], rows)
    rows = [
        [job["id"], job["user"], job["name"], job["gpus"], _hours(job["gpu_hours"])]
        for job in usage["idle_gpu_jobs"]
    ]
    title = f"Idle GPUs: jobs that never reached {IDLE_PERCENT}% use"
    yield Listing(title, ["JOB", "USER", "NAME", "GPUS", "GPU H"], rows)


def _widths(headers: Sequence[str], rows: Sequence[Sequence[Cell]], width: int) -> list[int]:
    """Rich would shrink all columns alike. Here ids and figures stay whole, and only free text gives way."""
    widths = [max(len(name), *(cell_text(row[n]).cell_len for row in rows)) for n, name in enumerate(headers)]
    flexible = [n for n, name in enumerate(headers) if name in _ROOM]
    for _ in range(sum(widths) + 2 * (len(widths) - 1) - width):
        widest = max(flexible, key=lambda n: widths[n] / _ROOM[headers[n]])
        widths[widest] = max(1, widths[widest] - 1)
    return widths


def _table(headers: Sequence[str], rows: Sequence[Sequence[Cell]], widths: Sequence[int]) -> Table:
    table = Table(box=None, pad_edge=False, header_style="dim")
    for name, size in zip(headers, widths, strict=True):
        left = name in _ROOM or name in ("JOB", "STATE")
        table.add_column(name, width=size, justify="left" if left else "right", no_wrap=name not in _WRAPPED)
    for row in rows:
        table.add_row(*map(cell_text, row))
    return table


def cell_text(cell: Cell) -> Text:
    if isinstance(cell, Text):
        return cell
    text = f"{cell:,}" if isinstance(cell, int) else cell
    return Text(one_line(text if len(text) <= 200 else f"{text[:200]}…"))


def _id(job: Record) -> str:
    return f"{job['array']}_* ({job['tasks']})" if job["tasks"] > 1 else str(job["id"])


def _span(seconds: int | None) -> str:
    """The two largest units, such as 1d2h."""
    if seconds is None:
        return "-"
    unit = 3600 if seconds >= 86400 else 60 if seconds >= 600 else 1
    return format_duration(max(0, seconds) // unit * unit)


def _hours(hours: float) -> str:
    return f"{hours:,.0f}" if hours >= 100 else f"{hours:.1f}"


def _share(used: int, asked: int) -> str:
    return f"{used / asked:.0%}" if asked else "-"
