"""The `search` stage: a sweep, whose result is every trial's dev scores and the winner."""

import re
import shutil
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

from sarto.configs.errors import SartoError
from sarto.jobs.ray_cluster.cluster import run_trials
from sarto.jobs.runtime.context import Context
from sarto.jobs.runtime.monitor import Interrupted, Monitor
from sarto.jobs.stages.search import SearchSettings
from sarto.jobs.sweep.asha import should_stop
from sarto.jobs.sweep.ledger import LEDGER_FILE, SEARCH_FILE, Entry, best, read_ledger, write_ledger
from sarto.jobs.sweep.sampling import draw
from sarto.jobs.sweep.trial import OnEpoch, Trial
from sarto.jobs.sweep.winner import apply


class _NoDevice(SartoError):
    pass


def run(context: Context[SearchSettings]) -> None:
    """Call in one task a node."""
    started = time.time()
    sweep = Sweep(context) if context.allocation.rank == 0 else None
    try:
        run_trials(context.allocation, context.monitor, sweep)
    except Interrupted:
        # Trials save in the middle of an epoch too, which is progress although the ledger shows none.
        checkpoints = context.scratch.glob("trial-*/checkpoint/*.pt") if sweep else ()
        if any(checkpoint.stat().st_mtime > started for checkpoint in checkpoints):
            context.monitor.saved()
        raise
    if sweep:
        sweep.conclude()


class Sweep:
    """A `Schedule` that writes each draw and each score to its ledger before acting on it."""

    def __init__(self, context: Context[SearchSettings]) -> None:
        self._context = context
        self._search = context.settings.search
        self._encoders = sum(role.startswith("encoder.") for role in context.inputs)
        self._size = self._search.size(self._encoders)
        if not _ledger(context).exists():
            _take_over(context)
        self._entries = {entry.name: entry for entry in read_ledger(_ledger(context))}
        self._to_resume = [entry for entry in self._entries.values() if entry.state == "running"]
        for name in self._entries.keys() - {entry.name for entry in self._to_resume}:
            shutil.rmtree(context.scratch / name, ignore_errors=True)
        self._report()

    def next(self) -> Trial | None:
        context = self._context
        if self._to_resume:
            entry = self._to_resume.pop(0)
        elif len(self._entries) < self._size:
            entry = draw(self._search, self._encoders, context.settings.seed, list(self._entries.values()))
            self._store(entry)
        else:
            return None
        return Trial(
            entry.name, partial(_train, context, entry), context.record / f"{entry.name}.log", Monitor()
        )

    def epoch(self, name: str, epoch: int, figures: dict[str, float]) -> bool:
        entry = self._entries[name]
        if epoch <= len(entry.curve):
            return True
        entry = replace(entry, curve=(*entry.curve, {"epoch": epoch, **figures}))
        training, encoder = apply(entry, self._context)
        has_more = encoder is not None and epoch < training.epochs
        stops = has_more and should_stop(self._search, list(self._entries.values()), entry)
        self._store(replace(entry, state="stopped") if stops else entry)
        self._context.monitor.saved()
        return not stops

    def ended(self, name: str, error: BaseException | None) -> None:
        if isinstance(error, OSError | _NoDevice):
            raise error  # A full disk or a bad node says nothing about a setting, and must not rule one out.
        entry = self._entries[name]
        if error:
            self._store(replace(entry, state="failed", error=_summary(error)))
        else:
            self._store(replace(entry, state="finished"))
        self._context.monitor.saved()
        shutil.rmtree(self._context.scratch / name, ignore_errors=True)

    def conclude(self) -> None:
        """Write the result, once every trial has ended."""
        entries = list(self._entries.values())
        if not best(entries):
            # The cause is then hardly the settings drawn, so the next run tries them all again.
            _ledger(self._context).unlink()
            raise SartoError(f"all {len(entries)} trials of the sweep failed. The first: {entries[0].error}")
        write_ledger(self._context.out / SEARCH_FILE, entries)

    def _store(self, entry: Entry) -> None:
        self._entries[entry.name] = entry
        write_ledger(_ledger(self._context), list(self._entries.values()))
        self._report()

    def _report(self) -> None:
        entries = self._entries.values()
        trials = [
            {"name": e.name, "state": e.state, "epoch": len(e.curve), "score": e.score} for e in entries
        ]
        done = sum(entry.state != "running" for entry in entries)
        self._context.monitor.progress(done, self._size, "trials", trials=trials)


def _ledger(context: Context[SearchSettings]) -> Path:
    return context.scratch / LEDGER_FILE


def _take_over(context: Context[SearchSettings]) -> None:
    """Start the ledger with the trials of the largest sweep that this one extends."""
    folders = [folder for role, folder in sorted(context.inputs.items()) if role.startswith("earlier.")]
    earlier = {folder: read_ledger(folder / SEARCH_FILE) for folder in folders}
    entries: list[Entry] = []
    if earlier:
        folder, entries = max(earlier.items(), key=lambda item: len(item[1]))
        context.record.mkdir(parents=True, exist_ok=True)
        for log in folder.glob("record/trial-*.log"):
            shutil.copyfile(log, context.record / log.name)
    write_ledger(_ledger(context), entries)


def _summary(error: BaseException) -> str:
    """For the published record, which names no folder. The trial's log has the rest."""
    message = str(error) if isinstance(error, SartoError) else f"{type(error).__name__}: {error}"
    return re.sub(r"(?<![\w/])/(?:[^\s/]+/)+", ".../", message.partition("\n")[0])


def _train(context: Context[SearchSettings], entry: Entry, monitor: Monitor, on_epoch: OnEpoch) -> None:
    """With no `out`, neither kind of model writes weights or reads the test split."""
    training, encoder = apply(entry, context)
    task, seed, scratch = context.inputs["task"], context.settings.seed, context.scratch / entry.name
    if encoder is None:
        from sarto.jobs.models import linear

        on_epoch(1, linear.train(task, training, seed, out=None, monitor=monitor))
        return

    from sarto.jobs.encoders.device import choose_device
    from sarto.jobs.stages.trial.training import train

    gpu = context.allocation.gpus_per_trial > 0
    try:
        choose_device(gpu)
    except SartoError as error:
        raise _NoDevice(str(error)) from None
    scratch.mkdir(exist_ok=True)
    result = train(
        task,
        encoder,
        training,
        seed,
        out=None,
        scratch=scratch,
        gpu=gpu,
        threads=context.allocation.cpus_per_trial,
        monitor=monitor,
        on_epoch=on_epoch,
    )
    if len(result.history) < training.epochs:
        # The ledger already says that it was stopped, and only this process knows when it has let go.
        shutil.rmtree(scratch)
