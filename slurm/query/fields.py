"""Slurm's delimited output: rows, and the values in them.

Its `--json` is slow and changes between versions. But a job's name can hold any fixed delimiter, and line
breaks too, so each query makes up a delimiter of its own and lines are never split.
"""

import itertools
import re
import secrets
from collections.abc import Iterator, Sequence
from functools import lru_cache
from types import MappingProxyType

from sarto.slurm.commands import TIMEOUT, SlurmError, run_slurm

_UNITS = {"": 1, "K": 2**10, "M": 2**20, "G": 2**30, "T": 2**40, "P": 2**50}
_DURATION = re.compile(r"(?:(\d+)-)?(?:(\d+):)?(\d+):(\d+)(?:\.\d+)?", re.ASCII)
_AMOUNT = re.compile(r"(\d+(?:\.\d+)?)([KMGTP]?)", re.ASCII)
_GRES = re.compile(r"(?:gres[:/])?(gpu|shard)(?::([^:=]+))??(?::no_consume)?(?:[:=](\d+))?", re.ASCII)
_MIG = re.compile(r"(?<![a-z0-9])\d+g\.\d+gb", re.ASCII | re.IGNORECASE)


def query(command: Sequence[str], fields: Sequence[str], timeout: float = TIMEOUT) -> list[list[str]]:
    """Ask `squeue`, `sinfo` or `sacct` for these fields. The first must not be one of free text."""
    return list(query_lazily(command, fields, timeout))


def query_lazily(command: Sequence[str], fields: Sequence[str], timeout: float) -> Iterator[list[str]]:
    """The same, for an answer whose millions of cells should not all be held at once."""
    delimiter = f"@{secrets.token_hex(6)}"
    if command[0] == "sacct":
        options = ["--parsable", f"--delimiter={delimiter}", f"--format={','.join(fields)}"]
    else:
        options = ["--Format=" + ",".join(f"{field}:0{delimiter}" for field in fields)]
    return split_rows(run_slurm([*command, "--noheader", *options], timeout=timeout), delimiter, len(fields))


def split_rows(text: str, delimiter: str, width: int, block: int = 2**16) -> Iterator[list[str]]:
    """Every field ends with the delimiter, and every row with a line break after that."""
    cells = ["\n"]
    for start in range(0, len(text), block):
        cells += (cells.pop() + text[start : start + block]).split(delimiter)
        whole = (len(cells) - 1) // width * width
        for at in range(0, whole, width):
            row = cells[at : at + width]
            if row[0][:1] != "\n":
                raise _unknown_shape(text)
            # A federation's commands put a line that names the cluster before its first row.
            row[0] = row[0].rpartition("\n")[2]
            yield row
        del cells[:whole]
    if len(cells) > 1 or cells[0].strip():
        raise _unknown_shape(text)


def _unknown_shape(text: str) -> SlurmError:
    return SlurmError("Slurm's answer has an unknown shape. Sarto needs Slurm 22.05 or later.", text[:1000])


def optional(text: str) -> str | None:
    return None if text in ("", "(null)") else text


def parse_number(text: str) -> int | None:
    """A count or a time since the epoch. None for Slurm's many words for no value."""
    return int(text) if text.isascii() and text.isdigit() else None


@lru_cache(maxsize=4096)
def parse_seconds(text: str) -> int | None:
    """From `[days-][hours:]minutes:seconds`. None for UNLIMITED and the like."""
    if not (match := _DURATION.fullmatch(text)):
        return None
    days, hours, minutes, seconds = (int(part or 0) for part in match.groups())
    return ((days * 24 + hours) * 60 + minutes) * 60 + seconds


def parse_cpu_time(text: str) -> float:
    """As `parse_seconds`, with the fraction that `sacct` gives under an hour."""
    if not (match := _DURATION.fullmatch(text)):
        return 0
    days, hours, minutes, _ = match.groups("0")
    return ((int(days) * 24 + int(hours)) * 60 + int(minutes)) * 60 + float(text[match.start(4) :])


def parse_amount(text: str) -> int | None:
    """From `4` or `1.5G`."""
    if text.isdigit():
        return parse_number(text)
    match = _AMOUNT.fullmatch(text)
    return round(float(match[1]) * _UNITS[match[2]]) if match else None


@lru_cache(maxsize=4096)
def parse_resources(text: str) -> MappingProxyType[str, int]:
    """From a TRES list such as `cpu=4,mem=1.5G,gres/gpu=2`, with memory in bytes. Times are left out."""
    amounts = {}
    for item in text.split(","):
        name, _, value = item.partition("=")
        if (amount := parse_amount(value)) is not None:
            amounts[name] = amount
    # A site can track GPUs by type alone. Where it tracks both, the plain count includes the typed ones.
    for gres in ("gres/gpu", "gres/shard"):
        if typed := sum(amount for name, amount in amounts.items() if name.startswith(f"{gres}:")):
            amounts.setdefault(gres, typed)
    return MappingProxyType(amounts)


def parse_gpus(text: str, gres: str = "gpu") -> dict[str, int]:
    """Counts by type ("" for none), from a list such as `gpu:a100:4(S:0,1),shard:8` or `gres/gpu=2`."""
    gpus: dict[str, int] = {}
    for item in re.sub(r"\([^()]*\)", "", text.replace(":(null)", "")).split(","):
        if (match := _GRES.fullmatch(item)) and match[1] == gres:
            gpus[match[2] or ""] = gpus.get(match[2] or "", 0) + int(match[3] or 1)
    return gpus


def is_mig(gpu_type: str) -> bool:
    """Slurm names a slice of a GPU by its profile, as in `1g.10gb` or `nvidia_a100_3g.20gb`."""
    return bool(_MIG.search(gpu_type))


@lru_cache(maxsize=4096)
def expand_hosts(text: str) -> tuple[str, ...]:
    """The names in a list such as `login,rack[1-2]n[01-03,07]`."""

    def numbers(ranges: str) -> list[str]:
        pairs = re.findall(r"([0-9]+)(?:-([0-9]+))?", ranges)
        return [str(n).zfill(len(low)) for low, high in pairs for n in range(int(low), int(high or low) + 1)]

    names: list[str] = []
    for item in re.findall(r"(?:[^,\[\]]|\[[^\]]*\])+", text):
        parts = [numbers(part) if n % 2 else [part] for n, part in enumerate(re.split(r"[\[\]]", item))]
        names += map("".join, itertools.product(*parts))
    return tuple(names)


def count_tasks(text: str) -> int:
    """The size of an array's list such as `1-9:2,20%4`. Anything else is one task."""
    return sum((tasks.stop - 1 - tasks.start) // tasks.step + 1 for tasks in _task_ranges(text)) or 1


def covers_job(row_id: str, job: str) -> bool:
    """Whether a row is the job, a part of it, or an array's waiting tasks, such as `7_[2-9]` for `7_3`."""
    if re.match(rf"{re.escape(job)}($|[_+])", row_id):
        return True
    array, _, task = job.partition("_")
    waiting = task.isdecimal() and row_id.startswith(f"{array}_[")
    return waiting and any(int(task) in tasks for tasks in _task_ranges(row_id.partition("[")[2]))


def _task_ranges(text: str) -> list[range]:
    found = re.findall(r"(\d+)(?:-(\d+)(?::(\d+))?)?", text.partition("%")[0], re.ASCII)
    return [
        range(int(first), max(int(first), int(last or first)) + 1, max(int(step or 1), 1))
        for first, last, step in found
    ]
