"""A waiting job's priority from `sprio`, and its owner's fair share from `sshare`."""

from typing import NamedTuple

from sarto.slurm.commands import run_slurm

_FACTORS = {
    "age": "%A",
    "association": "%B",
    "fair share": "%F",
    "job size": "%J",
    "partition": "%P",
    "QOS": "%Q",
    "site": "%S",
    "nice": "%N",
    "resources": "%T",
}


class FairShare(NamedTuple):
    factor: float
    """From 0 to 1. The more its owner has used lately, the lower it is."""
    share: float | None
    """The part of the shares that its owner has, from 0 to 1."""
    usage: float | None
    """The part of the recent usage that its owner has."""


def read_factors(number: str) -> dict[str, int]:
    """The points that each factor adds, in the job's best partition. Needs the multifactor plugin."""
    text = run_slurm(["sprio", "--noheader", f"--jobs={number}", f"--format={'|'.join(_FACTORS.values())}"])
    rows = [row for line in text.splitlines() if len(row := line.split("|")) == len(_FACTORS)]
    points = [
        {
            name: _points(cell) * (-1 if name == "nice" else 1)
            for name, cell in zip(_FACTORS, row, strict=True)
        }
        for row in rows
    ]
    best = max(points, key=lambda factors: sum(factors.values()), default={})
    return {name: value for name, value in best.items() if value}


def read_fair_share(user: str, account: str) -> FairShare | None:
    """None where the site hides it."""
    columns = "--format=User,FairShare,NormShares,EffectvUsage"
    text = run_slurm(
        ["sshare", "--noheader", "--parsable2", f"--users={user}", f"--accounts={account}", columns]
    )
    for name, *cells in (line.split("|") for line in text.splitlines()):
        if name.strip() == user and len(cells) == 3 and (factor := _number(cells[0])) is not None:
            return FairShare(factor, _number(cells[1]), _number(cells[2]))
    return None


def _points(cell: str) -> int:
    """From `12`, or from a list such as `cpu=3,mem=9`."""
    return round(sum(_number(item.rpartition("=")[2]) or 0 for item in cell.split(",")))


def _number(text: str) -> float | None:
    try:
        return float(text)
    except ValueError:
        return None
