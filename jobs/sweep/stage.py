"""A sweep as a stage: it keeps the ledger, resumes from it, and publishes it with the winner."""

import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from sarto.configs.checkpoints import is_whole
from sarto.configs.errors import SartoError
from sarto.jobs.runtime.context import Context
from sarto.jobs.sweep.experiment import Experiment, Update, run_trials
from sarto.jobs.sweep.ledger import (
    LEDGER_FILE,
    SEARCH_FILE,
    Entry,
    best,
    forget_ledger,
    read_ledger,
    save_ledger,
    saved_ledger,
    write_ledger,
)

_ENDED = ("finished", "stopped", "failed")


class NodeFault(SartoError):
    """For a trial to raise where the node is to blame. It ends the job, and the trial runs again."""


def run_sweep(context: Context[object], experiment: Experiment) -> None:
    """Call in one task a node. A trial's folder is `context.scratch / entry.name`, until it has ended."""
    if context.allocation.rank:
        return run_trials(context, experiment, lambda _: None)
    if (entries := saved_ledger(context.scratch)) is None:
        for folder in context.scratch.glob("trial-*"):  # Their settings may not be drawn again.
            shutil.rmtree(folder)
        entries = _take_over(context, experiment)
    if not (experiment.search.skip_lost and best(entries, experiment.mode)):
        entries = list(map(_reopened, entries))

    def write() -> None:
        save_ledger(context.scratch, entries, experiment.mode)
        trials = [
            {"name": e.name, "state": e.state, "epoch": len(e.curve), "score": e.score} for e in entries
        ]
        done = sum(entry.state != "running" for entry in entries)
        context.monitor.progress(done, experiment.size, "trials", trials=trials)

    def hear(update: Update) -> None:
        if isinstance(update.error, OSError | NodeFault):
            raise update.error  # A full disk or a bad node says nothing about a setting.
        entry = update.entry
        entries[entry.number - 1 : entry.number] = [entry]
        write()
        if entry.state != "lost" and (entry.curve or entry.state in _ENDED):
            context.monitor.saved()
        if entry.state in ("finished", "failed"):  # One that is stopped still has its folder open.
            shutil.rmtree(context.scratch / entry.name, ignore_errors=True)

    for entry in entries:
        if entry.state in _ENDED:
            shutil.rmtree(context.scratch / entry.name, ignore_errors=True)
    write()
    run_trials(context, replace(experiment, entries=tuple(entries)), hear)
    winner, lost = best(entries, experiment.mode), [entry for entry in entries if entry.state == "lost"]
    if lost and not (winner and experiment.search.skip_lost):
        raise SartoError(_explain_lost(lost, len(entries), winner is not None))
    if not winner:
        forget_ledger(context.scratch)  # The settings are then hardly to blame, so the next run tries all.
        raise SartoError(f"all {len(entries)} trials of the sweep failed. The first: {entries[0].error}")
    write_ledger(context.out / SEARCH_FILE, entries, experiment.mode)


def _reopened(entry: Entry) -> Entry:
    """A lost trial runs again. Sarto 0.1 stored one as failed."""
    if entry.state == "lost" or (entry.error or "").startswith("its worker died"):
        return replace(entry, state="running", error=None)
    return entry


def _explain_lost(lost: Sequence[Entry], trials: int, has_winner: bool) -> str:
    names, verb = ", ".join(entry.name for entry in lost), "were" if lost[1:] else "was"
    skip = " To pick a winner without them, set `search.skip_lost: true`." if has_winner else ""
    return (
        f"{len(lost)} of {trials} trials {verb} lost ({names}): {lost[0].error}\n"
        f"Run again to continue the lost trials. The others are kept.{skip}"
    )


def _take_over(context: Context[object], experiment: Experiment) -> list[Entry]:
    """The first trials of a sweep that differs only in its number of trials, and their logs.

    Of several such sweeps, finished or not, it is the one in which most of those trials have ended.
    """
    found = {folder: _trials_in(folder)[: experiment.size] for folder in context.numbered("related")}
    found = {folder: entries for folder, entries in found.items() if best(entries, experiment.mode)}
    if not found:
        return []
    folder = max(found, key=lambda folder: sum(entry.state in _ENDED for entry in found[folder]))
    context.record.mkdir(parents=True, exist_ok=True)
    record = folder / ("record" if (folder / SEARCH_FILE).exists() else "out/record")
    for entry in found[folder]:
        with suppress(FileNotFoundError):
            shutil.copyfile(record / f"{entry.name}.log", context.record / f"{entry.name}.log")
    # A trial that has not ended starts over, since its checkpoints stay with that sweep.
    return [
        Entry(e.number, e.settings, e.encoder) if _reopened(e).state == "running" else e
        for e in found[folder]
    ]


def _trials_in(folder: Path) -> list[Entry]:
    """An unfinished sweep may be published at any moment, and its folder is then gone."""
    for file in filter(is_whole, (folder / SEARCH_FILE, folder / LEDGER_FILE)):
        with suppress(FileNotFoundError):
            return read_ledger(file)
    return []
