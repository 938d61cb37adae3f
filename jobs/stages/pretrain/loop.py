"""The training loop. Every rank runs it, and they decide together when to save and to stop."""

import logging
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch

from sarto.configs.errors import SartoError
from sarto.jobs.encoders.optimizing import named_schedule
from sarto.jobs.runtime.monitor import Interrupted, Monitor
from sarto.jobs.stages.pretrain.batches import Share
from sarto.jobs.stages.pretrain.checkpoints import Checkpoints, State
from sarto.jobs.stages.pretrain.engine import MOMENTS, Engine
from sarto.jobs.stages.pretrain.milestones import Milestones
from sarto.jobs.stages.pretrain.progress import Narrator
from sarto.jobs.stages.pretrain.ranks import Team
from sarto.jobs.stages.pretrain.timetable import Timetable

log = logging.getLogger(__name__)


@dataclass
class PretrainingLoop:
    """Takes `state` from where it is to the timetable's end, or saves it and raises `Interrupted`."""

    engine: Engine
    timetable: Timetable
    state: State
    checkpoints: Checkpoints
    milestones: Milestones
    export: Callable[[dict[str, torch.Tensor], Path], None]
    """Writes weights into a folder, as an encoder."""
    team: Team
    monitor: Monitor
    progress: Narrator | None
    held_out: Share | None
    held_out_sequences: int

    def __post_init__(self) -> None:
        self._saved_step, self._saved_at = self.state.step, time.monotonic()
        settings, steps = self.timetable.settings, self.timetable.steps
        decay = steps - self.timetable.decay_start
        self._rate = named_schedule(settings.schedule, steps, settings.warmup(steps), decay)

    def run(self, share_of: Callable[[int], Share]) -> None:
        share_of = lru_cache(maxsize=1)(share_of)
        try:
            self._evaluate_if_due()
            self._keep_if_due()
            started = time.monotonic()
            while self.state.step < self.timetable.end:
                share = share_of(self.state.step)
                figures = self._step(share, prefetch=share_of)
                seconds = time.monotonic() - started
                self.state.step += 1
                self.state.tokens += share.batch_tokens
                self.state.seconds += seconds
                if self.progress:
                    self.progress.trained(self.state.step, share.batch_tokens, seconds, **figures)
                self._evaluate_if_due()
                self._keep_if_due()
                if self._checkpoint_is_due():
                    self._save()
                started = time.monotonic()
        except Interrupted:
            # Weights change only when a step ends, so what is saved is simply the last whole step.
            self._save()
            raise

    def _step(self, share: Share, prefetch: Callable[[int], Share]) -> dict[str, float]:
        state, settings = self.state, self.timetable.settings
        lr, scale = settings.lr * self._rate(state.step), self.engine.loss_scale
        masked = int(self.team.sum(sum(batch.masked for batch in share.micro_batches))[0])
        while True:
            _seed_dropout(self.team, settings.seed, state.step)
            total, fits = self._backward(share, masked)
            # A GPU still has passes queued, which hides this. A thread would fight the launches for the GIL.
            prefetch(state.step + 1)
            self.engine.reduce()
            if not self.team.least(fits):
                self._save()
                raise torch.OutOfMemoryError("A micro-batch did not fit on one of the ranks.")
            norm = self.engine.step(lr)
            mean = self.team.sum(total.item())[0] / max(1, masked)
            if not math.isfinite(mean) or not scale.must_repeat(norm, state.step):
                break
        if not (math.isfinite(mean) and math.isfinite(norm)):
            raise SartoError(
                f"Training diverged at step {state.step + 1}: the loss is {mean:.4g} and the "
                f"gradient's norm {norm:.4g}. Lower `pretrain.lr` or raise `pretrain.warmup_ratio`"
                + (", or use bf16 in place of fp16." if scale.used else ".")
            )
        state.loss_scale = scale.value
        return {"lr": lr, "grad_norm": norm} | ({"loss": mean} if masked else {})

    def _backward(self, share: Share, masked: int) -> tuple[torch.Tensor, bool]:
        """This rank's summed loss, and whether its micro-batches fit in memory.

        Without ZeRO a pass waits for no other rank. So one that runs out keeps step, and all save together.
        """
        total, fits = torch.zeros((), device=self.team.device), True
        for batch in share.micro_batches:
            self._stop_if_asked()
            try:
                if fits:
                    loss = self.engine.loss(batch)
                    self.engine.backward(loss, masked, last=batch is share.micro_batches[-1])
                    total += loss.detach()
            except torch.OutOfMemoryError:
                if self.timetable.settings.zero_stage:
                    raise
                fits = False
        return total, fits

    def _evaluate_if_due(self) -> None:
        step, losses = self.state.step, self.state.held_out_losses
        if (
            not self.held_out
            or str(step) in losses
            or not self.timetable.evaluates_after(step, self.held_out_sequences)
        ):
            return
        self.monitor.progress(step, self.timetable.end, "steps", phase="held-out loss")
        self.engine.model.eval()
        total = torch.zeros((), dtype=torch.float64, device=self.team.device)
        with torch.no_grad():
            for batch in self.held_out.micro_batches:
                self._stop_if_asked()
                total += self.engine.loss(batch)
        self.engine.model.train()
        loss, masked = self.team.sum(total.item(), sum(batch.masked for batch in self.held_out.micro_batches))
        if not math.isfinite(loss):
            remedy = "Lower `pretrain.lr`" if step else "Check the base's weights and `pretrain.precision`"
            raise SartoError(f"The held-out loss is {loss} after {step} steps. {remedy}.")
        if masked:
            losses[str(step)] = loss / masked
            if self.progress:
                self.progress.evaluated(step, loss / masked)

    def _keep_if_due(self) -> None:
        step, milestones, team = self.state.step, self.milestones, self.team
        kept = step in self.timetable.settings.keep_steps
        if kept and team.sum(team.leads and not milestones.has(step))[0]:
            weights = self.engine.gather()
            if team.leads:
                self.monitor.progress(step, self.timetable.end, "steps", phase="saving")
                with milestones.writing(step) as folder:
                    self.export(weights, folder)
                log.info("step %d: kept the model", step)
            team.wait()
        stable = 0 < step == self.timetable.decay_start and not self.timetable.until
        if stable and team.sum(team.leads and not milestones.stable.steps())[0]:
            self._write(milestones.stable)

    def _stop_if_asked(self) -> None:
        """One rank's signal is enough: the others may hear of it later, or never."""
        self.monitor.beat()
        if self.team.sum(self.monitor.stopping)[0]:
            raise Interrupted

    def _checkpoint_is_due(self) -> bool:
        settings, step = self.timetable.settings, self.state.step
        by_steps = settings.checkpoint_steps is not None and step % settings.checkpoint_steps == 0
        by_time = self.team.sum(time.monotonic() - self._saved_at >= settings.checkpoint_every)[0] > 0
        return (by_steps or by_time) and step < self.timetable.end

    def _save(self) -> None:
        if self.state.step != self._saved_step:
            self._write(self.checkpoints)
            if self.team.leads:
                self.monitor.saved()
            self._saved_step, self._saved_at = self.state.step, time.monotonic()

    def _write(self, checkpoints: Checkpoints) -> None:
        # One part is gathered at a time, which bounds the first rank's memory.
        parts = ((moment or "weights", self.engine.gather(moment)) for moment in (None, *MOMENTS))
        if self.team.leads:
            self.monitor.progress(self.state.step, self.timetable.end, "steps", phase="saving")
            checkpoints.write(self.state, parts)
            log.info("step %d: saved a checkpoint", self.state.step)
        else:
            list(parts)
        self.team.wait()


def _seed_dropout(team: Team, seed: int, step: int) -> None:
    generator = (
        torch.cuda.default_generators[team.device.index]
        if team.device.type == "cuda"
        else torch.default_generator
    )
    generator.manual_seed(
        int(np.random.SeedSequence([seed, step, team.rank]).generate_state(1, np.uint64)[0])
    )
