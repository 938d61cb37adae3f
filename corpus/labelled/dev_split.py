"""A share of the training rows, set aside as dev."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence

from sarto.configs.errors import InputError
from sarto.configs.schema.task import Task
from sarto.corpus.labelled.labels import Item, rarest


def set_aside(items: Sequence[Item], strata: Sequence[str], task: Task) -> tuple[list[Item], list[Item]]:
    """Train and dev, with each stratum in proportion and at least one row of each label left in train.

    The rows of a group go together, and count as one row of their rarest stratum.
    """
    groups: dict[str | int, list[int]] = defaultdict(list)
    for index, item in enumerate(items):
        groups[index if item.group is None else item.group].append(index)
    units = list(groups.values())
    labels = [{label for index in unit for label in items[index].labels} for unit in units]
    drawn = _draw(rarest([[strata[index] for index in unit] for unit in units]), task)
    # A label can lose its only rows to dev when they count under another.
    kept = {label for number, own in enumerate(labels) if number not in drawn for label in own}
    dev: set[int] = set()
    for number in sorted(drawn):
        if kept >= labels[number]:
            dev.update(units[number])
        kept |= labels[number]
    if not dev:
        unit = "row" if len(units) == len(items) else "group"
        raise InputError(
            f"{task.train}: too few {unit}s of each label for a dev split. Add {unit}s, or name a `dev` file."
        )
    return [item for i, item in enumerate(items) if i not in dev], [items[i] for i in sorted(dev)]


def _draw(strata: Sequence[str], task: Task) -> set[int]:
    """By a hash, which no upgrade of a library's random generator can change."""
    members: dict[str, list[int]] = defaultdict(list)
    for index, stratum in enumerate(strata):
        members[stratum].append(index)
    quota = {stratum: len(own) * task.dev_share for stratum, own in members.items()}
    taken = {stratum: int(share) for stratum, share in quota.items()}
    spare = [stratum for stratum in sorted(members) if taken[stratum] + 1 < len(members[stratum])]
    missing = max(1, round(len(strata) * task.dev_share)) - sum(taken.values())
    for stratum in sorted(spare, key=lambda stratum: taken[stratum] - quota[stratum])[:missing]:
        taken[stratum] += 1

    def lot(index: int) -> bytes:
        return hashlib.blake2b(f"{task.split_seed} {index}".encode(), digest_size=8).digest()

    return {index for stratum, own in members.items() for index in sorted(own, key=lot)[: taken[stratum]]}
