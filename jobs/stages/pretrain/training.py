"""One pretraining from start to end: load or resume, train, export."""

import logging
from functools import partial
from pathlib import Path

import numpy as np
import torch

from sarto.configs.errors import InputError, SartoError
from sarto.configs.records import write_record
from sarto.configs.schema.pretrain import Pretrain
from sarto.corpus.tokens.order import Order
from sarto.corpus.tokens.sequences import Sequences
from sarto.jobs.encoders.device import choose_dtype, keep_freed_memory
from sarto.jobs.encoders.encoder import EncoderModel
from sarto.jobs.encoders.loading import length_limit, load_masked_lm, load_tokenizer, save_tokenizer
from sarto.jobs.runtime.context import Context
from sarto.jobs.stages.pretrain.batches import Dealer, Share, held_out_sample
from sarto.jobs.stages.pretrain.checkpoints import Checkpoints, State
from sarto.jobs.stages.pretrain.engine import Engine
from sarto.jobs.stages.pretrain.fitting import fit
from sarto.jobs.stages.pretrain.loop import PretrainingLoop
from sarto.jobs.stages.pretrain.masking import Masker
from sarto.jobs.stages.pretrain.progress import Narrator
from sarto.jobs.stages.pretrain.ranks import Team
from sarto.jobs.stages.pretrain.record import Execution, PretrainRecord, SpeedRecord
from sarto.jobs.stages.pretrain.timetable import Timetable

log = logging.getLogger(__name__)


def pretrain(context: Context[Pretrain], team: Team) -> None:
    """Train the input `encoder` on the input `tokens`. It needs neither Slurm nor a workspace."""
    settings, encoder = context.settings, context.inputs["encoder"]
    train, held_out = (Sequences(context.inputs["tokens"], split) for split in ("train", "held_out"))
    _check(train, encoder)
    order = Order(train.domains, settings.seed, settings.domain_weights)
    timetable = Timetable(settings, len(order))
    dtype = choose_dtype(settings.precision, team.device)

    checkpoints = Checkpoints(context.scratch / "checkpoints")
    resumed = int(team.sum(checkpoints.latest_whole() if team.leads else 0)[0])
    if resumed:
        log.info("Continuing from step %d of %d.", resumed, timetable.steps)
    state = checkpoints.state(resumed) if resumed else State()
    loaded = _load(encoder, settings, checkpoints.tensors(resumed, "weights") if resumed else {})
    model = loaded.masked_loss(team.device, dtype).train()
    masker = Masker.of(load_tokenizer(encoder), loaded.stock.config.vocab_size, settings.mask_probability)
    run_tokens = timetable.sequences_before(timetable.steps) * train.tokens / len(train)
    context.monitor.beat()
    tokens = fit(model, masker, settings, team, train.max_length, run_tokens)
    dealer = Dealer(masker, team.rank, team.size, tokens)
    sample = held_out_sample(held_out, settings.held_out_tokens)
    execution: Execution = {
        "ranks": team.size,
        "device": torch.cuda.get_device_name(team.device) if team.device.type == "cuda" else "cpu",
        "zero_stage": settings.zero_stage,
        "micro_batch_tokens": tokens,
        "compiled": model.compiled is not None,
    }
    log.info("%d steps over %d sequences an epoch, with %s", timetable.steps, len(order), execution)

    def share(step: int) -> Share:
        epoch, positions = timetable.batch(step)
        indices = order.indices(epoch, positions.start, positions.stop)
        return dealer.share(train, indices, positions.start, f"{settings.seed} masks {epoch}")

    progress = Narrator(context, team.device, resumed, timetable.steps) if team.leads else None
    try:
        engine = Engine(model, settings, team)
        if resumed:
            engine.loss_scale.value = state.loss_scale
            filler = masker.mask([], np.empty(0), "")
            engine.restore_moments(partial(checkpoints.tensors, resumed), resumed, filler)
        checked = dealer.share(held_out, sample, 0, "held out") if len(sample) else None
        loop = PretrainingLoop(
            engine, timetable, state, checkpoints, team, context.monitor, progress, checked, len(sample)
        )
        if team.device.type == "cpu":
            keep_freed_memory()
        loop.run(share)
        weights = engine.gather()
        engine.close()
    except torch.OutOfMemoryError as error:
        raise SartoError(
            f"Out of GPU memory at step {state.step + 1}, with micro-batches of {tokens} tokens. Set "
            f"`pretrain.micro_batch_tokens` to {tokens // 2} and run again to continue."
        ) from error
    finally:
        if progress:
            progress.close()
    if team.leads:
        _export(context, weights)
        write_record(context.out / "pretrain.json", _summary(timetable, state, len(sample)))
        speed: SpeedRecord = {
            **execution,
            "seconds": state.seconds,
            "tokens_per_second": state.tokens / state.seconds,
        }
        write_record(context.record / "speed.json", speed)
    team.wait()


def _check(train: Sequences, encoder: Path) -> None:
    if not len(train):
        raise InputError(
            "There is no text to pretrain on. Check the corpus's files and its `held_out` share."
        )
    if train.max_length > (limit := length_limit(encoder)):
        raise InputError(
            f"Sequences have up to {train.max_length} tokens, but the encoder takes {limit}. "
            f"Set `pretrain.max_length` to {limit} or less."
        )


@torch.no_grad()
def _load(folder: Path, settings: Pretrain, trained: dict[str, torch.Tensor]) -> EncoderModel:
    torch.manual_seed(settings.seed % 2**64)  # A base without a masked-language-model head gets a random one.
    encoder = load_masked_lm(folder)
    for name, weight in trained.items():
        encoder.stock.get_parameter(name).copy_(weight)
    return encoder


def _export(context: Context[Pretrain], weights: dict[str, torch.Tensor]) -> None:
    """Through a fresh model, as ZeRO has flattened or emptied the trained one's weights."""
    encoder = context.inputs["encoder"]
    for leftover in context.out.glob("*"):
        if leftover.is_file():
            leftover.unlink()
    _load(encoder, context.settings, weights).save_masked_lm(context.out)
    save_tokenizer(load_tokenizer(encoder), context.out)


def _summary(timetable: Timetable, state: State, held_out_sequences: int) -> PretrainRecord:
    sequences = timetable.sequences_before(state.step)
    return {
        "steps": state.step,
        "epochs": sequences / timetable.epoch_size,
        "sequences": sequences,
        "tokens": state.tokens,
        "held_out_sequences": held_out_sequences,
        "held_out_loss_before": state.held_out_losses.get("0"),
        "held_out_loss_after": state.held_out_losses.get(str(state.step)),
    }
