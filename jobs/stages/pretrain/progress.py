"""What a training tells of itself: its curves, its progress and its log."""

import logging
import math
import time
from contextlib import suppress

import torch

from sarto.jobs.runtime.context import Context
from sarto.jobs.runtime.curves import Curves

log = logging.getLogger(__name__)

_MOST_POINTS = 2000
_SECONDS_BETWEEN_LINES = 30


class Narrator:
    """The first rank's. Speed is a moving average, as this job may have other ranks than the last."""

    def __init__(self, context: Context, device: torch.device, resumed_step: int, steps: int) -> None:
        self._monitor, self._device, self._steps = context.monitor, device, steps
        self._curves = Curves(context.record, resumed_step)
        self._stride = math.ceil(steps / _MOST_POINTS)
        self._count = self._seconds = self._tokens = 0.0
        self._logged = -math.inf

    def trained(self, step: int, tokens: int, seconds: float, **figures: float) -> None:
        """`figures` go to the curves. A batch in which no token was masked has no `loss`."""
        self._count = 0.9 * self._count + 1
        self._seconds = 0.9 * self._seconds + seconds
        self._tokens = 0.9 * self._tokens + tokens
        speed = self._tokens / self._seconds
        if step % self._stride == 0 or step == self._steps:
            self._curves.add(step, tokens_per_second=tokens / seconds, **figures)
        shown = {"loss": figures["loss"]} if "loss" in figures else {}
        shown |= {"tokens_per_second": speed, **_gpu_figures(self._device)}
        left = (self._steps - step) * self._seconds / self._count
        self._monitor.progress(step, self._steps, "steps", phase="training", seconds_left=left, **shown)
        if time.monotonic() - self._logged >= _SECONDS_BETWEEN_LINES or step == self._steps:
            self._logged = time.monotonic()
            loss = figures.get("loss", math.nan)
            log.info("step %d of %d: loss %.4f, %.0f tokens a second", step, self._steps, loss, speed)

    def evaluated(self, step: int, loss: float) -> None:
        self._curves.add(step, held_out_loss=loss)
        log.info("step %d of %d: held-out loss %.4f", step, self._steps, loss)

    def close(self) -> None:
        self._curves.close()


def _gpu_figures(device: torch.device) -> dict[str, float]:
    if device.type != "cuda":
        return {}
    figures: dict[str, float] = {"gpu_memory_bytes": torch.cuda.memory_reserved(device)}
    with suppress(Exception):  # The driver does not tell for a MIG slice, nor in some containers.
        figures["gpu_percent"] = torch.cuda.utilization(device)
    return figures
