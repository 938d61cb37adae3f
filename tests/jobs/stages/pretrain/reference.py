"""Inputs for pretraining tests, and the same training done the plain way with stock transformers."""

from dataclasses import replace

import numpy as np
import torch
from safetensors.torch import load_file
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModelForMaskedLM, AutoTokenizer, get_scheduler

from benchmarks.ready_sequences import write_sequences
from sarto.configs.schema.pretrain import Pretrain
from sarto.corpus.tokens.order import Order
from sarto.corpus.tokens.sequences import Sequences
from sarto.jobs.encoders.batch import IGNORED
from sarto.jobs.runtime.curves import read_curves
from sarto.jobs.stages.pretrain.masking import Masker
from tests.tiny_models import sentences, tiny_model

# 21 sequences in batches of 10 end each epoch with a batch of one, which leaves a rank with nothing to do.
SETTINGS = {
    "epochs": 2,
    "batch_size": 10,
    "lr": 1e-3,
    "warmup_ratio": 0.2,
    "weight_decay": 0.1,
    "max_grad_norm": 2.0,
    "mask_probability": 0.4,
    "micro_batch_tokens": 40,
    "held_out_tokens": 0,
}


def make_inputs(folder, family="bert", train=21, held_out=12, **model):
    encoder = tiny_model(folder / "encoder", family, **model)
    tokenizer = AutoTokenizer.from_pretrained(encoder)
    splits = [
        {"text": tokenizer(sentences(count, seed, longest=20)).input_ids} if count else {}
        for seed, count in enumerate((train, held_out))
    ]
    (folder / "tokens").mkdir()
    write_sequences(folder / "tokens", *splits)
    return {"encoder": encoder, "tokens": folder / "tokens"}


def stock_loss(model, batch):
    """The mean loss of a micro-batch, padded, through the model's own forward pass."""
    labels = np.full(len(batch.ids), IGNORED)
    labels[batch.places] = batch.targets
    ids, labels, real = (
        pad_sequence(torch.from_numpy(flat).split(batch.lengths.tolist()), True, padding).to(model.device)
        for flat, padding in (
            (batch.ids, model.config.pad_token_id),
            (labels, IGNORED),
            (np.ones_like(labels), 0),
        )
    )
    return model(input_ids=ids, attention_mask=real, labels=labels).loss


def stock_training(inputs, settings):
    """The final weights, and each step's loss and gradient norm."""
    settings = Pretrain(corpus="text", **settings)
    model = AutoModelForMaskedLM.from_pretrained(inputs["encoder"]).train()
    tokenizer = AutoTokenizer.from_pretrained(inputs["encoder"])
    masker = Masker.of(
        tokenizer, model.config.vocab_size, settings.mask_probability, settings.whole_word_masking
    )
    sequences = Sequences(inputs["tokens"])
    order = Order(sequences.domains, settings.seed)
    steps = settings.epochs * -(-len(sequences) // settings.batch_size)
    last = settings.final_mask_probability or settings.mask_probability
    batches, rates = [], iter(np.linspace(settings.mask_probability, last, steps))
    for epoch in range(settings.epochs):
        for positions in torch.arange(len(sequences)).split(settings.batch_size):
            chosen = [sequences[i] for i in order.indices(epoch, 0, len(order))[positions.numpy()]]
            masker = replace(masker, probability=next(rates))
            batches.append(masker.mask(chosen, positions.numpy(), f"{settings.seed} masks {epoch}"))
    groups = [
        {
            "params": [weight],
            "weight_decay": 0 if "bias" in name or "norm" in name.lower() else settings.weight_decay,
        }
        for name, weight in model.named_parameters()
    ]
    adam = torch.optim.AdamW(groups, settings.lr, settings.betas)
    decay = get_scheduler(settings.schedule, adam, np.ceil(settings.warmup_ratio * steps), steps)
    curve = []
    for batch in batches:
        loss = stock_loss(model, batch)
        loss.backward()
        curve.append(
            [loss.item(), torch.nn.utils.clip_grad_norm_(model.parameters(), settings.max_grad_norm).item()]
        )
        adam.step()
        decay.step()
        adam.zero_grad()
    return model.state_dict(), curve


def assert_same_training(out, reference, tolerance=1e-5):
    weights, curve = reference
    ours = [[point["loss"], point["grad_norm"]] for point in read_curves(out / "record") if "loss" in point]
    np.testing.assert_allclose(ours, curve, rtol=10 * tolerance)
    for name, weight in load_file(out / "model.safetensors").items():
        # A key's bias cannot change attention, so its gradient is rounding noise, which Adam magnifies.
        if not name.endswith(("key.bias", "k_lin.bias")):
            torch.testing.assert_close(
                weight, weights[name], atol=tolerance, rtol=0, msg=lambda m, n=name: f"{n}: {m}"
            )
