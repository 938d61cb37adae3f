"""Prediction in a job. Each batch's probabilities are saved, for other workers and later starts."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from sarto.configs.atomic import atomically
from sarto.configs.checkpoints import find_checked, newest_whole, write_checked
from sarto.jobs.models.folder import Predictor, read_model_info
from sarto.jobs.models.loading import load_predictor
from sarto.jobs.runtime.context import Context
from sarto.jobs.runtime.monitor import PROGRESS, Monitor
from sarto.jobs.store.fingerprint import fingerprint
from sarto.jobs.store.stage import digest_of

Batches = Callable[[], Iterable[Sequence[Any]]]
"""Gives a model's inputs from the start, in the same batches at every call."""


class SavedBatches:
    """A `Predictor` that loads its model only for a batch that is not yet saved.

    A batch is named by its texts and the model's files, so an input that changes can never get stale answers.
    """

    def __init__(
        self, model: Path, batches: Batches, context: Context[object], gpu: bool | None = None
    ) -> None:
        self.info = read_model_info(model)
        self._model, self._batches, self._allocation = model, batches, context.allocation
        self._gpu = context.allocation.gpus_per_node > 0 if gpu is None else gpu
        self._folder = context.scratch / "batches" / fingerprint(str(model)).digest
        self._folder.mkdir(parents=True, exist_ok=True)
        self._monitor = context.monitor.without_progress()
        # Every worker reports the progress of all, since the first may be waiting in the queue, or done.
        self._progress = Monitor(context.scratch / PROGRESS)

    def probabilities(self, inputs: Sequence[Any], /) -> np.ndarray:
        self._monitor.check()
        file = self._folder / f"{digest_of(inputs)}.npz"  # Unlike .npy, it has a checksum.
        if newest_whole([file]):
            with np.load(file, allow_pickle=False) as saved:
                return saved["probabilities"]
        found = self._loaded.probabilities(inputs)
        with atomically(file) as aside, aside.open("wb") as sink:
            np.savez(sink, probabilities=found)
        rows, batches = self.size
        self.report(min(rows, rows * self._saved() // max(batches, 1)), "predicting")
        self._monitor.saved()
        self._progress.saved()
        return found

    def do_share(self, predict: Callable[[Sequence[Any]], object]) -> None:
        """Call `predict`, which asks for `probabilities`, with this worker's batches. A lone job has all."""
        if self._saved() >= self.size[1]:
            return
        for number, batch in enumerate(self._batches()):
            self._monitor.check()
            if number % self._allocation.ranks == self._allocation.rank:
                predict(batch)

    def report(self, rows: int, phase: str) -> None:
        self._progress.progress(rows, max(rows, self.size[0]), "rows", phase=phase)

    @cached_property
    def size(self) -> tuple[int, int]:
        """Rows and batches. Counting them also finds a bad row before any time goes into the model."""
        if not (record := find_checked(file := self._folder / "size.json")):
            record = {"rows": 0, "batches": 0}
            for batch in self._batches():
                self._monitor.check()
                record = {"rows": record["rows"] + len(batch), "batches": record["batches"] + 1}
                self._progress.progress(record["rows"], 0, "rows", phase="counting")
            write_checked(file, record)
        return record["rows"], record["batches"]

    @cached_property
    def _loaded(self) -> Predictor:
        return load_predictor(self._model, self._gpu)

    def _saved(self) -> int:
        return sum(1 for _ in self._folder.glob("*.npz"))
