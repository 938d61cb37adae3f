"""A period's usage as tables, and as a chart for the terminal."""

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from rich.console import Group
from rich.text import Text

from sarto.configs.errors import InputError, SartoError, suggest
from sarto.launcher.monitor.queue.answers import Answers
from sarto.launcher.monitor.queue.filters import Filter
from sarto.launcher.monitor.sheet import Listing, Sheet, Value, counted, hours, memory, moment, percent, span
from sarto.launcher.monitor.usage.totals import GROUPS, IDLE_PERCENT, Totals, UsageReport, report_usage

_HOURS: dict[Literal["cpu_hours", "gpu_hours"], str] = {"cpu_hours": "CPU", "gpu_hours": "GPU"}
_BLOCKS = " ▁▂▃▄▅▆▇█"
_WASTE = {
    "gpu": (f"Idle GPUs: jobs that never reached {IDLE_PERCENT}% use", "GPUS", "UNUSED GPU H"),
    "cpu": ("Jobs that left most CPU hours unused", "CPUS", "UNUSED CPU H"),
    "memory": ("Jobs that left most memory unused", "MEMORY", "UNUSED GIB H"),
}


class Timeline(NamedTuple):
    """How many CPUs or GPUs were allocated on average, in each step of the period."""

    resource: str
    steps: list[tuple[int, int, float]]
    """Each with its start and its end."""

    @property
    def peak(self) -> float:
        return max(amount for _, _, amount in self.steps)

    @property
    def title(self) -> str:
        return f"{self.resource}s allocated over time, up to {self.peak:,.{1 if self.peak >= 1 else 3}f}"


def check_group(by: str) -> str:
    if by not in GROUPS:
        raise InputError(f"Usage cannot be grouped by '{by}'. {suggest(by, GROUPS)}")
    return by


def usage_of(answers: Answers, wanted: Filter, by: str) -> UsageReport:
    """A partition that is gone may still be asked for, as long as some job of the period ran in it."""
    attempts = answers.attempts.value
    if attempts is None or answers.period is None:
        instead = (
            "`sarto jobs` still lists the queue and what has just ended, and `sarto nodes` what is free."
        )
        raise SartoError(f"{answers.attempts.error} {instead}")
    if not (chosen := [attempt for attempt in attempts if wanted.covers(attempt)]):
        wanted.choose(answers.partitions.value or ())
    return report_usage(chosen, *answers.period.at(answers.attempts.at), by)


def usage_sheet(report: UsageReport, answers: Answers) -> Sheet:
    total = report["total"]
    headline = (
        f"{counted(total['jobs'], 'job')} ran from {moment(report['start'])} to {moment(report['end'])}"
    )
    listings = [totals_listing(f"By {report['by']}", report["by"], report["rows"])]
    for kind, (title, allocated, unused) in _WASTE.items():
        rows: list[list[Value]] = [
            [
                *(job["id"], job["user"], job["name"]),
                memory(job["allocated"] * 2**30) if kind == "memory" else int(job["allocated"]),
                *(percent(job["efficiency"]), hours(job["unused_hours"])),
            ]
            for job in report["wasteful"][kind]
        ]
        listings.append(Listing(title, ["JOB", "USER", "NAME", allocated, "USED", unused], rows))
    messages = [*answers.messages("accounting"), *unmeasured(total)]
    return Sheet(headline, _facts(total) if total["jobs"] else (), listings, messages)


def _facts(total: Totals) -> list[tuple[str, str]]:
    amounts = {"CPU": total["cpu_hours"], "GPU": total["gpu_hours"], "shard": total["shard_hours"]}
    endings = {
        "completed": total["completed"],
        "failed": total["failed"],
        "timed out": total["timeouts"],
        "cancelled": total["cancelled"],
        "preempted": total["preempted"],
        "requeued": total["requeued"],
    }
    shares = {
        "CPU": total["cpu_efficiency"],
        "memory": total["memory_efficiency"],
        "time limits": _time(total),
    }
    waits = {
        "median": total["wait_median_seconds"],
        "90th percentile": total["wait_p90_seconds"],
        "longest": total["wait_max_seconds"],
    }
    facts = {
        "Hours": [f"{hours(amount)} {name}" for name, amount in amounts.items() if amount],
        "Efficiency": [f"{name} {percent(share)}" for name, share in shares.items() if share is not None],
        "Endings": [f"{count:,} {name}" for name, count in endings.items() if count],
        "Waits": [f"{name} {span(seconds)}" for name, seconds in waits.items() if seconds is not None],
    }
    return [(label, ", ".join(parts)) for label, parts in facts.items() if parts]


def totals_listing(title: str, by: str, rows: Iterable[Totals]) -> Listing:
    headers = [by.upper(), "JOBS", "GPU H", "CPU H", "CPU", "MEM", "TIME", "FAILED", "TIMEOUT", "WAIT"]
    cells: list[list[Value]] = [
        [
            *(row["name"], row["jobs"], hours(row["gpu_hours"]), hours(row["cpu_hours"])),
            *map(percent, (row["cpu_efficiency"], row["memory_efficiency"], _time(row))),
            *(row["failed"], row["timeouts"], span(row["wait_median_seconds"])),
        ]
        for row in rows
    ]
    return Listing(f"{title} (CPU, MEM, TIME: used, of what was asked for)", headers, cells)


def unmeasured(total: Totals) -> Iterable[str]:
    if total["gpu_hours"] and total["idle_gpu_hours"] is None:
        yield "Accounting holds no GPU use for these jobs, so idle GPUs are not shown."
    if total["completed"] and total["memory_efficiency"] is None:
        yield "Accounting holds no memory use for these jobs. Slurm measures it with JobAcctGatherType."


def _time(row: Totals) -> float | None:
    return row["seconds_used"] / row["seconds_asked"] if row["seconds_asked"] else None


def timelines(report: UsageReport) -> list[Timeline]:
    """Averages, so that a step which the period cuts short does not look like a dip."""
    return [
        Timeline(
            name,
            [(s["start"], s["end"], s[key] * 3600 / (s["end"] - s["start"])) for s in report["timeline"]],
        )
        for key, name in _HOURS.items()
        if report["total"][key]
    ]


def render_timelines(charts: Sequence[Timeline], width: int, height: int = 3) -> Group:
    lines: list[Text] = []
    width = min(width, 100)
    for chart in charts:
        start, end, peak = chart.steps[0][0], chart.steps[-1][1], chart.peak or 1
        levels = []
        for column in range(width):
            first, last = (start + (end - start) * edge / width for edge in (column, column + 1))
            amount = max(amount for since, until, amount in chart.steps if since < last and until > first)
            levels.append(max(bool(amount), round(8 * height * amount / peak)))
        rows = (
            "".join(_BLOCKS[max(0, min(8, n - 8 * row))] for n in levels) for row in reversed(range(height))
        )
        axis = moment(start) + moment(end).rjust(width - len(moment(start)))
        lines += [Text(), Text(chart.title, "bold"), *(Text(row, "blue") for row in rows), Text(axis, "dim")]
    return Group(*lines)
