"""The training loop: steps, with their progress, curves and checkpoints."""

import math
import time
from pathlib import Path
from typing import Any

import torch

from sarto.configs.errors import SartoError
from sarto.jobs.runtime.curves import Curves
from sarto.jobs.runtime.monitor import Interrupted, Monitor
from sarto.jobs.stages.trial.checkpoints import CheckpointFile
from sarto.jobs.stages.trial.learner import Learner

# Reading a loss makes the host wait for the GPU.
_STEPS_BETWEEN_READS = 10
_SECONDS_BETWEEN_LINES = 30


class EpochLoop:
    """Drives a learner, from its checkpoint if there is one."""

    def __init__(
        self,
        learner: Learner,
        epochs: int,
        checkpoint: CheckpointFile,
        record: Path,
        monitor: Monitor,
        phase: str,
    ) -> None:
        self.learner = learner
        self.history: list[dict[str, float]] = []
        """The dev figures of each epoch that was scored. They are part of the checkpoint."""
        self._checkpoint, self._monitor, self._phase = checkpoint, monitor, phase
        self._total = epochs * learner.steps_per_epoch
        self._losses: list[torch.Tensor] = []
        if state := checkpoint.load():
            learner.restore(state["learner"])
            self.history, self._losses = state["history"], state["losses"]
        self._saved = self._first_step = learner.step
        self._started = self._saved_at = self._logged = time.monotonic()
        self.curves = Curves(record, learner.step)

    def __enter__(self) -> "EpochLoop":
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: Any) -> None:
        """A request to stop costs no finished step, so an epoch may be longer than the time limit."""
        self.curves.close()
        if kind is not None and issubclass(kind, Interrupted) and self.learner.step > self._saved:
            self.save()

    def train_through(self, epoch: int) -> None:
        learner = self.learner
        end = epoch * learner.steps_per_epoch
        while learner.step < end:
            self._losses.append(learner.advance(self._monitor.check))
            figures = {}
            if learner.step % _STEPS_BETWEEN_READS == 0 or learner.step == end:
                figures["loss"] = self._read_loss()
                self.curves.add(learner.step, loss=figures["loss"], lr=learner.lr())
                if learner.step == end or time.monotonic() - self._logged >= _SECONDS_BETWEEN_LINES:
                    self._logged = time.monotonic()
                    print(f"step {learner.step} of {self._total}: loss {figures['loss']:.4f}", flush=True)
            pace = (time.monotonic() - self._started) / (learner.step - self._first_step)
            figures["seconds_left"] = pace * (self._total - learner.step)
            self._monitor.progress(learner.step, self._total, "steps", phase=self._phase, **figures)
            if learner.step < end and time.monotonic() - self._saved_at >= self._checkpoint.every:
                self.save()

    def save(self) -> None:
        state = {"learner": self.learner.state(), "history": self.history, "losses": self._losses}
        self._checkpoint.save(state)
        self._saved, self._saved_at = self.learner.step, time.monotonic()
        self._monitor.saved()

    def _read_loss(self) -> float:
        """The mean since the last reading."""
        losses, self._losses = [loss.item() for loss in self._losses], []
        for step, loss in enumerate(losses, start=self.learner.step - len(losses) + 1):
            if not math.isfinite(loss):
                raise SartoError(
                    f"The loss became {loss} at step {step} of {self._total}, so the training diverged. "
                    "Lower `lr`, or use `precision: bf16` or `fp32` in place of fp16."
                )
        return sum(losses) / len(losses)
