"""One pretraining from start to end: load or resume, train, export."""

import logging
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from sarto.configs.errors import InputError
from sarto.configs.records import write_record
from sarto.configs.schema.pretrain import Pretrain
from sarto.corpus.tokens.order import Order
from sarto.corpus.tokens.sequences import Sequences
from sarto.jobs.encoders.device import choose_dtype, choose_precision, keep_freed_memory
from sarto.jobs.encoders.encoder import EncoderModel
from sarto.jobs.encoders.loading import length_limit, load_masked_lm, load_tokenizer, save_tokenizer
from sarto.jobs.runtime.context import Context
from sarto.jobs.runtime.failure import RestartAsked
from sarto.jobs.stages.pretrain.batches import Dealer, Share, held_out_sample
from sarto.jobs.stages.pretrain.checkpoints import Checkpoints, State
from sarto.jobs.stages.pretrain.engine import Engine
from sarto.jobs.stages.pretrain.fitting import fit, lower_limit, within_limit
from sarto.jobs.stages.pretrain.loop import PretrainingLoop
from sarto.jobs.stages.pretrain.masking import Masker
from sarto.jobs.stages.pretrain.milestones import Milestones
from sarto.jobs.stages.pretrain.progress import Narrator
from sarto.jobs.stages.pretrain.ranks import Team
from sarto.jobs.stages.pretrain.record import Execution, PretrainRecord, SpeedRecord
from sarto.jobs.stages.pretrain.timetable import Timetable

log = logging.getLogger(__name__)


def pretrain(context: Context[Pretrain], team: Team, until: int | None = None) -> None:
    """Train the input `encoder` on the input `tokens`. It needs neither Slurm nor a workspace.

    With `until`, it stops after that step, and leaves only its kept steps.
    """
    settings, encoder = context.settings, context.inputs["encoder"]
    train, held_out = (Sequences(context.inputs["tokens"], split) for split in ("train", "held_out"))
    _check(train, encoder)
    order = Order(train.domains, settings.seed, settings.domain_weights)
    timetable = Timetable(settings, len(order), until)
    if reason := settings.unfit_for(timetable.steps):
        raise InputError(f"{context.name}: {reason}.")
    dtype = choose_dtype(settings.precision, team.device)

    checkpoints, milestones = Checkpoints(context.scratch / "checkpoints"), Milestones(context.out)
    if team.leads and "earlier" in context.inputs and not checkpoints.steps():
        milestones.continue_from(Milestones(context.inputs["earlier"]), checkpoints, settings.keep_steps)
    resumed = int(team.sum(checkpoints.latest_whole() if team.leads else 0)[0])
    if resumed:
        log.info("Continuing from step %d of %d.", resumed, timetable.steps)
    state = checkpoints.state(resumed) if resumed else State()
    loaded = _load(encoder, settings, checkpoints.tensors(resumed, "weights") if resumed else {})
    model = loaded.masked_loss(team.device, dtype).train()
    tokenizer, rows = load_tokenizer(encoder), loaded.stock.config.vocab_size
    masker = Masker.of(tokenizer, rows, settings.mask_probability, settings.whole_word_masking)
    run_tokens = timetable.sequences_before(timetable.steps) * train.tokens / len(train)
    context.monitor.beat()
    # The output layer's memory grows with the masked tokens.
    densest = replace(masker, probability=max(map(timetable.mask_probability, (0, timetable.steps))))
    tokens = fit(model, densest, settings, team, train.max_length, run_tokens)
    tokens = team.least(within_limit(context.scratch, tokens))
    dealer = Dealer(masker, team.rank, team.size, tokens)
    sample = held_out_sample(held_out, settings.held_out_tokens)
    execution: Execution = {
        "ranks": team.size,
        "device": torch.cuda.get_device_name(team.device) if team.device.type == "cuda" else "cpu",
        "precision": choose_precision(settings.precision, team.device),
        "zero_stage": settings.zero_stage,
        "micro_batch_tokens": tokens,
        "compiled": model.compiled is not None,
    }
    log.info("%d steps over %d sequences an epoch, with %s", timetable.steps, len(order), execution)

    def share(step: int) -> Share:
        epoch, positions = timetable.batch(step)
        indices = order.indices(epoch, positions.start, positions.stop)
        own = replace(dealer, masker=replace(masker, probability=timetable.mask_probability(step)))
        return own.share(train, indices, positions.start, f"{settings.seed} masks {epoch}")

    def export(weights: dict[str, torch.Tensor], folder: Path) -> None:
        """Through a fresh model, as ZeRO has flattened or emptied the trained one's weights."""
        for leftover in filter(Path.is_file, list(folder.glob("*"))):
            leftover.unlink()
        _load(encoder, settings, weights).save_masked_lm(folder)
        save_tokenizer(load_tokenizer(encoder), folder)
        write_record(folder / "pretrain.json", _summary(timetable, state, len(sample)))

    progress = Narrator(context, team.device, resumed, timetable.end) if team.leads else None
    try:
        engine = Engine(model, settings, team)
        if resumed:
            engine.loss_scale.restore(state.loss_scale)
            filler = masker.mask([], np.empty(0), "")
            engine.restore_moments(partial(checkpoints.tensors, resumed), resumed, filler)
        checked = dealer.share(held_out, sample, 0, "held out") if len(sample) else None
        loop = PretrainingLoop(
            *(engine, timetable, state, checkpoints, milestones, export),
            *(team, context.monitor, progress, checked, len(sample)),
        )
        if team.device.type == "cpu":
            keep_freed_memory()
        loop.run(share)
        weights = engine.gather()
        engine.close()
    except torch.OutOfMemoryError as error:
        # A new process is the sure way to get all memory back, and DeepSpeed out of a half-done pass.
        smaller = lower_limit(context.scratch, tokens, train.max_length)
        raise RestartAsked(
            f"out of GPU memory at step {state.step + 1}, so micro-batches shrink to {smaller} tokens"
        ) from error
    finally:
        if progress:
            progress.close()
    if team.leads and not until:
        export(weights, context.out)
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
