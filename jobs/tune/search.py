"""The `search` stage: a sweep, whose result is every trial's dev scores and the winner."""

import re
import shutil
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

from sarto.configs.errors import SartoError
from sarto.configs.search import Search
from sarto.jobs.monitor import Interrupted, Monitor
from sarto.jobs.tune.asha import should_stop
from sarto.jobs.tune.cluster import run_trials
from sarto.jobs.tune.ledger import LEDGER_FILE, SEARCH_FILE, Entry, best, read_ledger, write_ledger
from sarto.jobs.tune.sampling import draw
from sarto.jobs.tune.trial import OnEpoch, Trial
from sarto.jobs.tune.winner import apply
from sarto.jobs.work import Work


class _NoDevice(SartoError):
    pass


def run(work: Work) -> None:
    """Call in one task a node."""
    started = time.time()
    sweep = Sweep(work) if work.allocation.rank == 0 else None
    try:
        run_trials(work.allocation, work.monitor, sweep)
    except Interrupted:
        # Trials save in the middle of an epoch too, which is progress although the ledger shows none.
        checkpoints = work.scratch.glob("trial-*/checkpoint/*.pt") if sweep else ()
        if any(checkpoint.stat().st_mtime > started for checkpoint in checkpoints):
            work.monitor.saved()
        raise
    if sweep:
        sweep.conclude()


class Sweep:
    """A `Schedule` that writes each draw and each score to its ledger before acting on it."""

    def __init__(self, work: Work) -> None:
        self._work = work
        self._search = Search.model_validate(work.settings["search"])
        self._encoders = sum(role.startswith("encoder.") for role in work.inputs)
        self._size = self._search.size(self._encoders)
        if not _ledger(work).exists():
            _take_over(work)
        self._entries = {entry.name: entry for entry in read_ledger(_ledger(work))}
        self._to_resume = [entry for entry in self._entries.values() if entry.state == "running"]
        for name in self._entries.keys() - {entry.name for entry in self._to_resume}:
            shutil.rmtree(work.scratch / name, ignore_errors=True)
        self._report()

    def next(self) -> Trial | None:
        work = self._work
        if self._to_resume:
            entry = self._to_resume.pop(0)
        elif len(self._entries) < self._size:
            entry = draw(self._search, self._encoders, work.settings["seed"], list(self._entries.values()))
            self._store(entry)
        else:
            return None
        return Trial(entry.name, partial(_train, work, entry), work.record / f"{entry.name}.log", Monitor())

    def epoch(self, name: str, epoch: int, figures: dict[str, float]) -> bool:
        entry = self._entries[name]
        if epoch <= len(entry.curve):
            return True
        entry = replace(entry, curve=(*entry.curve, {"epoch": epoch, **figures}))
        training, encoder = apply(entry, self._work)
        has_more = encoder is not None and epoch < training.epochs
        stops = has_more and should_stop(self._search, list(self._entries.values()), entry)
        self._store(replace(entry, state="stopped") if stops else entry)
        self._work.monitor.saved()
        return not stops

    def ended(self, name: str, error: BaseException | None) -> None:
        if isinstance(error, OSError | _NoDevice):
            raise error  # A full disk or a bad node says nothing about a setting, and must not rule one out.
        entry = self._entries[name]
        if error:
            self._store(replace(entry, state="failed", error=_summary(error)))
        else:
            self._store(replace(entry, state="finished"))
        self._work.monitor.saved()
        shutil.rmtree(self._work.scratch / name, ignore_errors=True)

    def conclude(self) -> None:
        """Write the result, once every trial has ended."""
        entries = list(self._entries.values())
        if not best(entries):
            # The cause is then hardly the settings drawn, so the next run tries them all again.
            _ledger(self._work).unlink()
            raise SartoError(f"all {len(entries)} trials of the sweep failed. The first: {entries[0].error}")
        write_ledger(self._work.out / SEARCH_FILE, entries)

    def _store(self, entry: Entry) -> None:
        self._entries[entry.name] = entry
        write_ledger(_ledger(self._work), list(self._entries.values()))
        self._report()

    def _report(self) -> None:
        entries = self._entries.values()
        trials = [
            {"name": e.name, "state": e.state, "epoch": len(e.curve), "score": e.score} for e in entries
        ]
        done = sum(entry.state != "running" for entry in entries)
        self._work.monitor.progress(done, self._size, "trials", trials=trials)


def _ledger(work: Work) -> Path:
    return work.scratch / LEDGER_FILE


def _take_over(work: Work) -> None:
    """Start the ledger with the trials of the largest sweep that this one extends."""
    folders = [folder for role, folder in sorted(work.inputs.items()) if role.startswith("earlier.")]
    earlier = {folder: read_ledger(folder / SEARCH_FILE) for folder in folders}
    entries: list[Entry] = []
    if earlier:
        folder, entries = max(earlier.items(), key=lambda item: len(item[1]))
        work.record.mkdir(parents=True, exist_ok=True)
        for log in folder.glob("record/trial-*.log"):
            shutil.copyfile(log, work.record / log.name)
    write_ledger(_ledger(work), entries)


def _summary(error: BaseException) -> str:
    """For the published record, which names no folder. The trial's log has the rest."""
    message = str(error) if isinstance(error, SartoError) else f"{type(error).__name__}: {error}"
    return re.sub(r"(?<![\w/])/(?:[^\s/]+/)+", ".../", message.partition("\n")[0])


def _train(work: Work, entry: Entry, monitor: Monitor, on_epoch: OnEpoch) -> None:
    """With no `out`, neither kind of model writes weights or reads the test split."""
    training, encoder = apply(entry, work)
    task, seed, scratch = work.inputs["task"], work.settings["seed"], work.scratch / entry.name
    if encoder is None:
        from sarto.jobs import linear

        on_epoch(1, linear.train(task, training, seed, out=None, monitor=monitor))
        return

    from sarto.jobs.encoder.device import choose_device
    from sarto.jobs.finetune.trial import train

    gpu = work.allocation.gpus_per_trial > 0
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
        threads=work.allocation.cpus_per_trial,
        monitor=monitor,
        on_epoch=on_epoch,
    )
    if len(result.history) < training.epochs:
        # The ledger already says that it was stopped, and only this process knows when it has let go.
        shutil.rmtree(scratch)
