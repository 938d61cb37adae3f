"""DeepSpeed's engine, and all that depends on its ways or its private interface."""

import math
import warnings
from collections.abc import Callable
from functools import reduce
from typing import Any

import torch
from pydantic import ValidationError
from torch.nn import functional

from sarto.configs.errors import InputError
from sarto.configs.schema.deepspeed import passed_on
from sarto.configs.schema.pretrain import Pretrain
from sarto.jobs.encoders.batch import MaskedBatch
from sarto.jobs.encoders.encoder import MaskedLoss
from sarto.jobs.encoders.optimizing import LossScale, gradient_norm, parameter_groups
from sarto.jobs.encoders.torch_private import clip_next_step, veto_next_step
from sarto.jobs.runtime.hidden_package import hidden_package
from sarto.jobs.stages.pretrain.gradient_sum import GradientSum
from sarto.jobs.stages.pretrain.ranks import Team

# For its autotuner, DeepSpeed would import MLflow, which takes seconds and sets up MLflow's telemetry.
with hidden_package("mlflow"):
    import deepspeed
    from deepspeed import utils as zero

MOMENTS = ("exp_avg", "exp_avg_sq")


def deepspeed_config(settings: Pretrain) -> dict[str, Any]:
    """To DeepSpeed the model is in fp32. It casts for itself, so gradients add up in full precision."""
    config: dict[str, Any] = {
        # Packing makes the size and number of micro-batches vary, so `step` is called when a batch is done.
        "managed_gradient_accumulation": False,
        "train_micro_batch_size_per_gpu": 1,
        "gradient_clipping": settings.max_grad_norm if settings.zero_stage else 0,
        "zero_optimization": {
            "stage": settings.zero_stage,
            "reduce_bucket_size": 50_000_000,
            "overlap_comm": False,
            # It would replace torch's `linear` for the rest of the process, and so for later stages too.
            "memory_efficient_linear": False,
        },
        # This timer waits for the GPU before every forward pass.
        "timers": {"throughput": {"enabled": False}},
        # Offload would otherwise insist on DeepSpeed's own Adam, which needs a compiler on the node.
        "zero_force_ds_cpu_optimizer": False,
    }
    for key, value in passed_on(settings.deepspeed).items():
        *sections, name = key.split(".")
        reduce(lambda inner, section: inner.setdefault(section, {}), sections, config)[name] = value
    return config


class Engine:
    """Gradients accumulate over calls of `backward`, are completed by `reduce`, and applied by `step`."""

    def __init__(self, model: MaskedLoss, settings: Pretrain, team: Team) -> None:
        """On the ranks that have joined. A process can start one after another."""
        # On the CPU, DeepSpeed would compile a shared-memory collective, and fail where there is no compiler.
        deepspeed.ops.__compatible_ops__ = {}
        # It keeps the process groups of an earlier stage, which are gone.
        deepspeed.comm.comm.cdb = deepspeed.utils.groups._WORLD_GROUP = None
        warnings.filterwarnings("ignore", r"`torch\.distributed\.\w+` is deprecated")  # DeepSpeed's to mend.
        self.model, self._settings, self._team = model, settings, team
        self._weights = model.weights()
        groups = parameter_groups(dict.fromkeys(self._weights.values(), settings.lr), settings.weight_decay)
        self._adam = torch.optim.AdamW(groups, settings.lr, settings.betas, fused=True)
        self._norm = torch.zeros(())
        if settings.zero_stage == 0:
            self._adam.register_step_pre_hook(self._clip)
        self.loss_scale = LossScale(self._weights.values(), model.compute_dtype)
        try:
            config = deepspeed_config(settings)
            self._engine = deepspeed.initialize(model=model, optimizer=self._adam, config=config)[0]
        except ValidationError as error:
            faults = (f"`{'.'.join(map(str, fault['loc']))}`: {fault['msg']}." for fault in error.errors())
            raise InputError(f"DeepSpeed refuses `pretrain.deepspeed`. {' '.join(faults)}") from None
        if settings.zero_stage in (1, 2):
            # ZeRO looks up where all groups' moments are as soon as the first group has stepped.
            for partition in (part for group in self._adam.param_groups for part in group["params"]):
                moments = {moment: torch.zeros_like(partition) for moment in MOMENTS}
                self._adam.state[partition] = {"step": partition.new_zeros(()), **moments}
        self._sum = None
        if settings.zero_stage == 0:
            self._engine.enable_backward_allreduce = False
            if team.size > 1:
                self._sum = GradientSum(self._weights.values(), self._engine.communication_data_type)

    def loss(self, batch: MaskedBatch) -> torch.Tensor:
        return self._engine(batch)

    def backward(self, loss: torch.Tensor, masked: int, last: bool) -> None:
        """`masked` counts over the global batch, so that each token weighs the same wherever it is computed.

        `last` says that no other pass follows in this step.
        """
        if self._sum and last:
            self._sum.expect_last_pass()
        ranks = self._team.size if self._settings.zero_stage else 1  # ZeRO averages, where a sum is wanted.
        factor = self.loss_scale.value * ranks / max(1, masked)
        self._engine.backward(loss * factor, scale_wrt_gas=False)

    def reduce(self) -> None:
        """All ranks call it after their passes, also one whose pass failed."""
        if self._sum:
            self._sum.finish()

    def step(self, lr: float) -> float:
        """Update the weights, and return the gradient's norm. Where that is not finite, nothing changed."""
        for group in self._adam.param_groups:
            group["lr"] = lr
        self._engine.step()
        if self._settings.zero_stage == 0:
            return float(self._norm)
        return float(self._engine.get_global_grad_norm()) if self._engine.was_step_applied() else math.inf

    def gather(self, moment: str | None = None) -> dict[str, torch.Tensor]:
        """The whole weights, or one of Adam's moments, on the first rank's host. All ranks must call it."""
        gathered = {}
        for name, weight in self._weights.items():
            if self._settings.zero_stage == 0:
                whole = self._adam.state[weight].get(moment) if moment else weight
            elif moment:
                whole = zero.safe_get_full_optimizer_state(weight, moment)
            else:
                whole = zero.safe_get_full_fp32_param(weight)
            if self._team.leads:
                # A weight that the loss never reaches has no moments.
                gathered[name] = torch.zeros(weight.shape) if whole is None else whole.detach().cpu()
        return gathered

    def restore_moments(
        self, read: Callable[[str], dict[str, torch.Tensor]], steps: int, filler: MaskedBatch
    ) -> None:
        """Give each rank its part of what `gather` returned, at any number of ranks and any ZeRO stage."""
        # Adam's state comes into being with its first step. This one changes nothing.
        self.backward(self.loss(filler), 1, last=True)
        self.reduce()
        self.step(lr=0.0)
        for state in self._adam.state.values():
            if "step" in state:
                state["step"].fill_(steps)
        for moment in MOMENTS:
            for name, whole in read(moment).items():
                self._scatter(self._weights[name], moment, whole.to(self._team.device))

    def close(self) -> None:
        if self._sum:
            self._sum.close()
        self._engine.destroy()

    def _scatter(self, weight: torch.nn.Parameter, moment: str, whole: torch.Tensor) -> None:
        if self._settings.zero_stage == 3:
            # Setting the whole fails where a weight's size is no multiple of the ranks.
            parts = functional.pad(whole.flatten(), (0, -whole.numel() % self._team.size)).chunk(
                self._team.size
            )
            zero.safe_set_local_optimizer_state(weight, parts[self._team.rank], moment)
        elif self._settings.zero_stage:
            zero.safe_set_full_optimizer_state(weight, whole, moment)
        elif self._adam.state[weight]:
            self._adam.state[weight][moment].copy_(whole)

    def _clip(self, adam: Any, *_: Any) -> None:
        """Without ZeRO, DeepSpeed's clipping waits for the GPU."""
        self._norm = gradient_norm(self._weights.values())
        veto_next_step(adam, ~self._norm.isfinite())
        clip_next_step(adam, self._norm, self._settings.max_grad_norm)
