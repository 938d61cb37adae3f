"""Which sequences each step takes, how much of them it masks, and when to evaluate.

No torch, so that the planner can ask too.
"""

import math
from dataclasses import dataclass

from sarto.configs.schema.pretrain import Pretrain


@dataclass(frozen=True)
class Timetable:
    """Steps are counted from 0. An epoch's last batch may be short, and is never dropped."""

    settings: Pretrain
    epoch_size: int
    """Sequences in an epoch."""
    until: int | None = None
    """Stop after this many steps, which are the same as in the whole run."""

    @property
    def epoch_steps(self) -> int:
        return math.ceil(self.epoch_size / self.settings.batch_size)

    @property
    def steps(self) -> int:
        return self.settings.max_steps or self.settings.epochs * self.epoch_steps

    @property
    def end(self) -> int:
        return self.until or self.steps

    @property
    def decay_start(self) -> int:
        """The steps that a longer run would share with this one. Only `wsd` has any."""
        return self.settings.decay_start(self.steps) if self.settings.schedule == "wsd" else 0

    def mask_probability(self, step: int) -> float:
        first, last = self.settings.mask_probability, self.settings.final_mask_probability
        if last is None or step < self.decay_start:
            return first
        if step >= self.steps - 1:
            return last
        return first + (last - first) * (step - self.decay_start) / (self.steps - 1 - self.decay_start)

    def batch(self, step: int) -> tuple[int, range]:
        """A step's epoch, and its positions in that epoch."""
        epoch, number = divmod(step, self.epoch_steps)
        start = number * self.settings.batch_size
        return epoch, range(start, min(start + self.settings.batch_size, self.epoch_size))

    def sequences_before(self, step: int) -> int:
        epoch, positions = self.batch(step)
        return epoch * self.epoch_size + positions.start

    def evaluates_after(self, steps_done: int, held_out: int) -> bool:
        """At both ends and each kept step, and up to 20 times more, at about a twentieth of the cost."""
        affordable = math.ceil(7 * held_out / min(self.settings.batch_size, self.epoch_size))
        every = self.settings.held_out_steps or max(math.ceil(self.steps / 20), affordable)
        kept = steps_done in (self.steps, *self.settings.keep_steps)
        return held_out > 0 and (steps_done % every == 0 or kept)
