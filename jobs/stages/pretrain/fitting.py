"""Start-up trials on a GPU: whether torch.compile works here, and how large a micro-batch fits.

They run on each rank alone, before the engine exists, so a failure leaves no collective half done.
"""

import gc
import logging
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

from sarto.configs.errors import SartoError
from sarto.configs.records import find_note, write_record
from sarto.configs.schema.pretrain import Pretrain
from sarto.jobs.encoders.batch import MaskedBatch
from sarto.jobs.encoders.encoder import MaskedLoss
from sarto.jobs.stages.pretrain.masking import Masker
from sarto.jobs.stages.pretrain.ranks import Team

log = logging.getLogger(__name__)

# Larger ones take more memory and gain next to nothing.
_MICRO_BATCH_TOKENS = {"cpu": 2048, "cuda": 65536}
_TOKENS_THAT_REPAY_COMPILING = 50_000_000
_LIMIT = "micro-batch.json"
SLACK = 0.05
"""The share of a card that is left free, as its memory fragments."""


def fit(
    model: MaskedLoss, masker: Masker, settings: Pretrain, team: Team, longest: int, run_tokens: float
) -> int:
    """Compile the model where that pays, and return the tokens of a micro-batch, the same on all ranks.

    `run_tokens` counts from the run's start: compiled dropout draws otherwise, so a resume must choose alike.
    """
    tokens = max(settings.micro_batch_tokens or _MICRO_BATCH_TOKENS[team.device.type], longest)
    if team.device.type == "cpu":
        if settings.compile:
            log.warning("Training without torch.compile: it is used on GPUs only.")
        return tokens

    def sample(size: int) -> MaskedBatch:
        count = max(1, size // longest)
        ids = np.random.default_rng(0).choice(masker.ordinary_ids, (count, longest))
        return masker.mask(list(ids), np.arange(count), "trial")

    def attempt(size: int) -> None:
        _reserved = torch.empty(_engine_bytes(model, settings, team), dtype=torch.uint8, device=team.device)
        for _ in range(2):  # The second pass also holds the first one's gradients.
            model(sample(size)).backward()

    tokens = min(tokens, longest * -(-settings.batch_size // team.size))
    tokens = team.least(largest_that_fits(attempt, tokens, longest))
    model.zero_grad()
    # Compiled, a pass needs less memory, so the size holds with or without.
    if settings.compile or (
        settings.compile is None and run_tokens / team.size > _TOKENS_THAT_REPAY_COMPILING
    ):
        obstacle = _compile(model, settings, sample(tokens), longest)
        # All or none: ZeRO 2 adds up the ranks' gradients in the order in which they arrive.
        if not team.least(obstacle is None):
            model.compiled = None
            obstacle = obstacle or "it failed on another rank"
            log.warning("Training without torch.compile, and so more slowly: %s", obstacle)
        model.zero_grad()
    torch.cuda.empty_cache()
    return tokens


def largest_that_fits(attempt: Callable[[int], None], tokens: int, longest: int) -> int:
    """Halve a micro-batch until an attempt with it does not run out of memory."""
    while True:
        try:
            attempt(tokens)
        except torch.OutOfMemoryError:
            smaller = _halved(tokens, longest)
        else:
            return tokens
        gc.collect()
        log.warning("Micro-batches of %d tokens do not fit the GPU. Trying %d.", tokens, smaller)
        tokens = smaller


def lower_limit(scratch: Path, tokens: int, longest: int) -> int:
    """After memory ran out in mid-run: have the stage's later starts use half as many tokens."""
    write_record(scratch / _LIMIT, {"tokens": (smaller := _halved(tokens, longest))})
    return smaller


def within_limit(scratch: Path, tokens: int) -> int:
    limit = find_note(scratch / _LIMIT)
    return min(tokens, limit["tokens"]) if limit else tokens


def _halved(tokens: int, longest: int) -> int:
    if tokens <= longest:
        raise SartoError(
            f"Out of GPU memory with a single sequence of {longest} tokens. Lower "
            "`pretrain.max_length`, or ask for a larger GPU."
        )
    return max(tokens // 2, longest)


def _engine_bytes(model: MaskedLoss, settings: Pretrain, team: Team) -> int:
    """What training will hold besides a pass: Adam's moments, buffers for reducing, and room to fragment."""
    weights = sum(weight.nbytes for weight in model.parameters())
    copies = 3 if settings.zero_stage == 0 else 1 + 3 / team.size
    return int(copies * weights + SLACK * torch.cuda.mem_get_info(team.device)[1])


def _compile(model: MaskedLoss, settings: Pretrain, batch: MaskedBatch, longest: int) -> str | None:
    """Build the graphs and check them against the plain path, or say what stands in the way."""
    if settings.zero_stage:
        # Stages 1 and 2 move weights into one flat buffer, where compiled kernels fault on misaligned
        # addresses. Stage 3 gathers them in hooks that cannot be compiled.
        return "it is used with `zero_stage: 0` only"

    def outcome() -> torch.Tensor:
        """Attention's dropout and the rest draw differently when compiled, so only sizes are comparable."""
        loss = model(batch) / max(1, batch.masked)
        gradients = torch.autograd.grad(loss, list(model.weights().values()), allow_unused=True)
        return torch.stack(
            [loss.detach(), torch.nn.utils.get_total_norm([g for g in gradients if g is not None])]
        )

    plain = outcome()
    try:
        if obstacle := model.use_compiled(longest):
            return obstacle
        compiled = outcome()
    except Exception as error:  # A missing C compiler, Triton or header each fails in a way of its own.
        return f"{type(error).__name__}: {str(error).strip()}".splitlines()[0]
    if not torch.allclose(compiled, plain, rtol=0.25):
        return f"its loss and gradient norm were {compiled.tolist()}, and the plain ones {plain.tolist()}"
    return None
