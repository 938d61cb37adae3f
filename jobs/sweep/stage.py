"""A sweep as a stage: it keeps the ledger, resumes from it, and publishes it with the winner."""

import shutil
from dataclasses import replace

from sarto.configs.errors import SartoError
from sarto.jobs.runtime.context import Context
from sarto.jobs.sweep.experiment import Experiment, Update, run_trials
from sarto.jobs.sweep.ledger import LEDGER_FILE, SEARCH_FILE, Entry, best, read_ledger, write_ledger


class NodeFault(SartoError):
    """For a trial to raise where the node is to blame. It ends the job, and the trial runs again."""


def run_sweep(context: Context[object], experiment: Experiment) -> None:
    """Call in one task a node. A trial's folder is `context.scratch / entry.name`, until it has ended."""
    if context.allocation.rank:
        return run_trials(context, experiment, lambda _: None)
    ledger = context.scratch / LEDGER_FILE
    entries = read_ledger(ledger) if ledger.exists() else _take_over(context)

    def write() -> None:
        write_ledger(ledger, entries, experiment.mode)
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
        if entry.curve or entry.state != "running":
            context.monitor.saved()
        if entry.state in ("finished", "failed"):  # One that is stopped still has its folder open.
            shutil.rmtree(context.scratch / entry.name, ignore_errors=True)

    for entry in entries:
        if entry.state != "running":
            shutil.rmtree(context.scratch / entry.name, ignore_errors=True)
    write()
    run_trials(context, replace(experiment, entries=tuple(entries)), hear)
    if not best(entries, experiment.mode):
        ledger.unlink()  # The cause is then hardly the settings drawn, so the next run tries them all again.
        raise SartoError(f"all {len(entries)} trials of the sweep failed. The first: {entries[0].error}")
    write_ledger(context.out / SEARCH_FILE, entries, experiment.mode)


def _take_over(context: Context[object]) -> list[Entry]:
    """The trials and logs of the largest sweep that this one extends."""
    if (folder := context.inputs.get("earlier")) is None:
        return []
    context.record.mkdir(parents=True, exist_ok=True)
    for log in folder.glob("record/trial-*.log"):
        shutil.copyfile(log, context.record / log.name)
    return read_ledger(folder / SEARCH_FILE)
