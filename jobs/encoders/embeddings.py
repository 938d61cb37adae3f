"""Changing which tokens a masked language model has rows for."""

import copy
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch

from sarto.jobs.encoders.loading import load_masked_lm

Rewrite = Callable[[torch.Tensor], torch.Tensor]
"""From a table with a row for each old id, to one with a row for each new id."""


def save_grown_model(
    base: Path, first_id: int, pieces: Sequence[Sequence[int]], out: Path
) -> tuple[int, int]:
    """Write `base` with a row for each new token, and return its parameter count before and after."""
    return _save_rewritten(base, partial(_grown, first_id=first_id, pieces=pieces), {}, out)


def save_trimmed_model(
    base: Path, kept: Sequence[int], token_ids: Mapping[str, int | None], out: Path
) -> tuple[int, int]:
    """The same with only the rows `kept`. `token_ids` are its config's new `pad_token_id` and the like."""
    return _save_rewritten(base, lambda table: _filled(table, max(kept) + 1)[list(kept)], token_ids, out)


def _grown(table: torch.Tensor, first_id: int, pieces: Sequence[Sequence[int]]) -> torch.Tensor:
    """Start each token from the mean of its old pieces: its embedding, its output weights and its bias.

    Stock resizing makes all new rows nearly alike, so the encoder could not tell its new words apart.
    """
    # Some tables have spare rows beyond their tokenizer, which are used first.
    table = _filled(table, first_id + len(pieces))
    for id_, old in enumerate(pieces, first_id):
        table[id_] = table[list(old)].mean(0)
    return table


def _filled(table: torch.Tensor, rows: int) -> torch.Tensor:
    """With at least that many rows. Some models lack them for their last special tokens."""
    if rows <= len(table):
        return table
    return torch.cat([table, table.mean(0).expand(rows - len(table), *table.shape[1:])])


@torch.no_grad()
def _save_rewritten(
    base: Path, rewrite: Rewrite, changes: Mapping[str, object], out: Path
) -> tuple[int, int]:
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)  # A base without a language-model head is given a random one.
        encoder = load_masked_lm(base)
        model, before = encoder.stock, encoder.stock.num_parameters()
        for table, axis in _token_tables(model).items():
            table.data = rewrite(table.data.movedim(axis, 0)).movedim(0, axis).contiguous()
        model.config.update({"vocab_size": len(model.get_input_embeddings().weight), **changes})
        after = model.num_parameters()
        encoder.save_masked_lm(out)
    return before, after


def _token_tables(model: Any) -> dict[torch.Tensor, int]:
    """Each tensor that has an entry for every token, with the axis that those lie along.

    Families differ in which they have and tie, so the model is compared with one of a larger vocabulary.
    """
    config = copy.deepcopy(model.config)
    config.vocab_size *= 2
    with torch.device("meta"):
        larger = type(model)(config).state_dict()
    return {
        tensor: axis
        for name, tensor in model.state_dict(keep_vars=True).items()
        for axis, size in enumerate(tensor.shape)
        if size != larger[name].shape[axis]
    }
