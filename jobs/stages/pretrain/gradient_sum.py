"""Summing the ranks' gradients while the backward pass still runs.

Without ZeRO, DeepSpeed sends them only once the pass has ended. Torch's DDP overlaps the two, but a rank that
runs out of memory in mid-pass would leave the others waiting, with their work unsaved.
"""

from collections.abc import Iterable

import torch
import torch.distributed as dist
from more_itertools import constrained_batches
from torch.nn import Parameter

BUCKET_VALUES = 8_000_000


class GradientSum:
    """All ranks send the same buckets in the same order, whichever gradients they have and however late."""

    def __init__(self, weights: Iterable[Parameter], dtype: torch.dtype) -> None:
        """`weights` come in the model's order. `dtype` is the one in which gradients travel."""
        backwards = list(weights)[::-1]
        self._buckets = list(constrained_batches(backwards, BUCKET_VALUES, get_len=torch.numel, strict=False))
        self._dtype = dtype
        self._final: set[torch.Tensor] | None = None
        self._sent: list[tuple[torch.Tensor, dist.Work]] = []
        self._hooks = [weight.register_post_accumulate_grad_hook(self._arrived) for weight in backwards]

    def close(self) -> None:
        """The hooks would keep the weights in memory through the job's later stages."""
        for hook in self._hooks:
            hook.remove()

    def expect_last_pass(self) -> None:
        """The next backward pass gives the step's final gradients, so a bucket can leave once it is full."""
        self._final = set()

    def finish(self) -> None:
        """Send what is left, and wait until each weight's gradient is the sum over the ranks."""
        self._final = None
        for bucket in self._buckets[len(self._sent) :]:
            self._send(bucket)
        sent, self._sent = self._sent, []
        for bucket, (flat, work) in zip(self._buckets, sent, strict=True):
            work.wait()
            for weight, part in zip(bucket, flat.float().split([w.numel() for w in bucket]), strict=True):
                assert weight.grad is None, "a gradient arrived after its bucket had left"
                weight.grad = part.view_as(weight)

    def _arrived(self, weight: torch.Tensor) -> None:
        if self._final is None:
            return
        self._final.add(weight)
        for bucket in self._buckets[len(self._sent) :]:
            if not self._final.issuperset(bucket):
                break
            self._send(bucket)

    @torch.no_grad()
    def _send(self, bucket: tuple[Parameter, ...]) -> None:
        parts = [(torch.zeros_like(w) if w.grad is None else w.grad.to_dense()).flatten() for w in bucket]
        flat = (parts[0] if len(parts) == 1 else torch.cat(parts)).to(self._dtype)
        self._sent.append((flat, dist.all_reduce(flat, async_op=True)))
        for weight in bucket:
            weight.grad = None
