"""Rows for new tokens in a masked language model."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from sarto.jobs.encoders.loading import load_masked_lm


def save_grown_model(
    base: Path, first_id: int, pieces: Sequence[Sequence[int]], out: Path
) -> tuple[int, int]:
    """Write `base` with a row for each new token, and return its parameter count before and after."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)  # A base without a language-model head is given a random one.
        encoder = load_masked_lm(base)
        before = encoder.stock.num_parameters()
        _grow(encoder.stock, first_id, pieces)
        after = encoder.stock.num_parameters()
        encoder.save_masked_lm(out)
    return before, after


@torch.no_grad()
def _grow(model: Any, first_id: int, pieces: Sequence[Sequence[int]]) -> None:
    """Start each token from the mean of its old pieces: its embedding, its output weights and its bias.

    Stock resizing makes all new rows nearly alike, so the encoder could not tell its new words apart.
    """
    rows = model.get_input_embeddings().num_embeddings
    # Some tables have spare rows beyond their tokenizer, which are used first.
    model.resize_token_embeddings(max(rows, first_id + len(pieces)), mean_resizing=False)
    output = model.get_output_embeddings()
    for table in {model.get_input_embeddings().weight, output.weight, output.bias}:
        # Others lack rows for the last special tokens.
        table[rows:first_id] = table[:rows].mean(0)
        for id_, old in enumerate(pieces, first_id):
            table[id_] = table[list(old)].mean(0)
    if not model.config.tie_word_embeddings:
        # An untied head stores a second, unused bias, which resizing ties (BERT) or forgets (RoBERTa).
        head = next(module for module in model.modules() if output in module.children())
        if hasattr(head, "bias"):
            head.bias = torch.nn.Parameter(output.bias.clone())
