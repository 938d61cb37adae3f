"""A network with its optimizer and its place in the training."""

import logging
import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch

from sarto.configs.schema.training import Training
from sarto.jobs.encoders.device import autocast, choose_dtype, send
from sarto.jobs.encoders.optimizing import LossScale, gradient_norm, lr_schedule, parameter_groups
from sarto.jobs.encoders.torch_private import clip_next_step
from sarto.jobs.models.network.examples import Example, micro_batches, stacked
from sarto.jobs.models.network.heads import Network
from sarto.jobs.tasks.kind import TaskKind

log = logging.getLogger(__name__)

_MICRO_BATCH_TOKENS = {"cpu": 1024, "cuda": 8192}
_FUSION_HEAD_LR = 1e-3


class Learner:
    """Batches and dropout are functions of the seed and the step, so no random state has to be saved."""

    def __init__(
        self,
        network: Network,
        examples: Sequence[Example],
        classes: int,
        training: Training,
        seed: int,
        kind: TaskKind[Any],
    ) -> None:
        self.network, self._kind = network, kind
        self.step = 0
        self.steps_per_epoch = math.ceil(len(examples) / training.batch_size)
        self._examples, self._training, self._seed = examples, training, seed
        self._device = network.stock.device
        self._dtype = choose_dtype(training.precision, self._device)
        self._tokens = training.micro_batch_tokens or _MICRO_BATCH_TOKENS[self._device.type]
        targets = _targets(examples)
        self._weights = kind.loss_weights(targets, classes, training.class_weights)
        if units := kind.output_units(targets, self._weights):
            network.rescale(*units)
        peak_lrs = _peak_lrs(network, training)
        self._optimizer = torch.optim.AdamW(parameter_groups(peak_lrs, training.weight_decay), fused=True)
        self._rate = lr_schedule(self.steps_per_epoch * training.epochs, training.warmup_ratio)
        self._scale = LossScale(network.parameters(), self._dtype)

    def batch(self, step: int) -> list[Example]:
        epoch, place = divmod(step, self.steps_per_epoch)
        order, size = epoch_order(self._seed, epoch, len(self._examples)), self._training.batch_size
        return [self._examples[index] for index in order[place * size : (place + 1) * size]]

    def lr(self) -> float:
        """The top layer's learning rate in the last step."""
        return self._training.lr * self._rate(self.step - 1)

    def advance(self, check: Callable[[], None]) -> torch.Tensor:
        """Take one step, and return its loss. If `check` raises, the step has changed nothing."""
        self.network.train()
        try:
            while True:
                loss = self._backward_in_memory(self.batch(self.step), check)
                norm = gradient_norm(self.network.parameters())
                if not self._scale.must_repeat(norm, self.step):
                    break
                self._optimizer.zero_grad()
            for group in self._optimizer.param_groups:
                group["lr"] = group["peak_lr"] * self._rate(self.step)
            clip_next_step(self._optimizer, norm, self._training.max_grad_norm)
            self._optimizer.step()
        finally:
            self._optimizer.zero_grad()
        self.step += 1
        return loss

    def state(self) -> dict[str, Any]:
        return {
            "step": self.step,
            "network": self.network.state_dict(),
            "optimizer": self._optimizer.state_dict(),
            "scaler": {"scale": self._scale.value} if self._scale.used else {},
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.step = state["step"]
        self.network.load_state_dict(state["network"])
        self._optimizer.load_state_dict(state["optimizer"])
        self._scale.restore(state["scaler"].get("scale", 1.0))

    def _backward_in_memory(self, batch: list[Example], check: Callable[[], None]) -> torch.Tensor:
        """While the batch does not fit, halve the micro-batches and begin it again."""
        lengths = [len(example.ids) for example in batch]
        while True:
            try:
                return self._backward(batch, check)
            except torch.OutOfMemoryError:
                if (tokens := min(self._tokens, sum(lengths))) <= max(lengths):
                    raise
            # Only here has the error let go of the failed pass's tensors.
            self._optimizer.zero_grad()
            self._tokens = max(tokens // 2, max(lengths))
            log.warning(
                "Out of GPU memory at step %d. Micro-batches shrink to %d tokens.",
                self.step + 1,
                self._tokens,
            )

    def _backward(self, batch: list[Example], check: Callable[[], None]) -> torch.Tensor:
        torch.manual_seed(int(np.random.default_rng([self._seed, 2, self.step]).integers(2**62)))
        # Dividing by the weight of the whole batch makes the gradient the same however the batch is split.
        shares = self._weights / self._kind.total_weight(_targets(batch), self._weights)
        total = torch.zeros((), device=self._device)
        for group in micro_batches(batch, self._tokens):
            check()
            examples = [batch[index] for index in group]
            with autocast(self._device, self._dtype):
                logits = self.network(examples)
            targets = send(_targets(examples), self._device)
            loss = self._kind.loss(logits.float(), targets, send(shares, self._device))
            (loss * self._scale.value).backward()
            total += loss.detach()
        return total


def _peak_lrs(network: Network, training: Training) -> dict[torch.nn.Parameter, float]:
    """The encoder's top layer learns at `lr`, and so does whatever of the encoder lies above it."""
    head_lr = training.head_lr or (_FUSION_HEAD_LR if training.model == "fusion" else training.lr)
    depths = network.encoder.depths()
    body = {
        weight: training.lr * training.layer_decay ** max(depths[weight] - 1, 0)
        for weight in network.stock.base_model.parameters()
    }
    return {weight: body.get(weight, head_lr) for weight in network.parameters()}


@lru_cache(maxsize=1)
def epoch_order(seed: int, epoch: int, examples: int) -> np.ndarray:
    return np.random.default_rng([seed, 1, epoch]).permutation(examples)


def _targets(examples: Sequence[Example]) -> np.ndarray:
    return stacked(example.targets for example in examples)
