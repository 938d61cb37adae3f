"""The fold stage. It runs on the login node, so a task too small for its folds is refused at once."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace

import pyarrow as pa

from sarto.configs.errors import InputError
from sarto.corpus.labelled.folder import SplitCounts, open_task, write_task
from sarto.jobs.runtime.context import Context
from sarto.jobs.stages.fold import FoldSettings
from sarto.jobs.stages.fold.splits import HELD_OUT, ROW
from sarto.jobs.tasks.kinds import TASK_KINDS
from sarto.jobs.tasks.predictions import gold_of


def run(context: Context[FoldSettings]) -> None:
    task, folds = open_task(context.inputs["task"]), context.settings.folds
    strata = TASK_KINDS[task.kind].strata(gold_of(task, "train"))
    units = inseparable(task.keys("train"), task.column("train", "group"))
    if len(units) < folds:
        raise InputError(
            f"train cannot be cut into {folds} folds. Copies of a text and the rows of a group stay "
            f"together, which leaves only {len(units)} groups. Lower `folds`, or check `columns.group`."
        )
    rows: dict[str, list[int]] = {"train": [], HELD_OUT: []}
    for row, fold in enumerate(assign(units, strata, folds)):
        rows[HELD_OUT if fold + 1 == context.settings.number else "train"].append(row)
    if len({strata[row] for row in rows["train"]}) == 1 < len(set(strata)):
        raise InputError(
            "without this fold, train has rows of one label only, so there is nothing to learn. Add rows of "
            "the other labels, or check `columns.group`."
        )
    tables = {split: task.table("train").take(chosen) for split, chosen in rows.items()}
    tables[HELD_OUT] = tables[HELD_OUT].append_column(ROW, pa.array(rows[HELD_OUT]))
    counts = {s: SplitCounts(rows=len(rows[s]), seen=0, labelled=True, labels={}) for s in rows}
    for split in task.predicted:
        tables[split], counts[split] = task.table(split), task.splits[split]
    write_task(replace(task, folder=context.out, splits=counts), tables)


def inseparable(*columns: Sequence[Hashable]) -> list[list[int]]:
    """The rows in sets, such that two with the same value in any column are in one. None is no value."""
    leaders = list(range(len(columns[0])))

    def leader(row: int) -> int:
        while leaders[row] != row:
            leaders[row] = leaders[leaders[row]]
            row = leaders[row]
        return row

    for column in columns:
        first: dict[Hashable, int] = {}
        for row, value in enumerate(column):
            if value is not None:
                leaders[leader(row)] = leader(first.setdefault(value, row))
    units = defaultdict(list)
    for row in range(len(leaders)):
        units[leader(row)].append(row)
    return list(units.values())


def assign(units: Sequence[Sequence[int]], strata: Sequence[str], folds: int) -> list[int]:
    """Each row's fold, from 0. Larger units go first, each to the fold that has least of its strata.

    Equal units are drawn by a hash, which no upgrade of a library's random generator can change.
    """

    def turn(unit: Sequence[int]) -> tuple[int, str, bytes]:
        return -len(unit), strata[unit[0]], hashlib.blake2b(str(unit[0]).encode(), digest_size=8).digest()

    totals, sizes, found = Counter(strata), [0] * folds, [0] * len(strata)
    held: list[Counter[str]] = [Counter() for _ in range(folds)]
    for unit in sorted(units, key=turn):
        own = Counter(strata[row] for row in unit)
        crowding = [sum(n * fold[s] / totals[s] ** 2 for s, n in own.items()) for fold in held]
        *_, chosen = min(zip(crowding, sizes, range(folds), strict=True))
        held[chosen].update(own)
        sizes[chosen] += len(unit)
        for row in unit:
            found[row] = chosen
    return found
