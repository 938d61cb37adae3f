"""Transformers' own forward pass, on padded batches of like length."""

import copy
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import torch

from sarto.configs.errors import InputError
from sarto.jobs.encoders.batch import Batch, batch_of, like_sizes, padded_rows, starts_of
from sarto.jobs.encoders.device import is_sharded, send
from sarto.jobs.encoders.encoder import EncoderModel
from sarto.jobs.encoders.families import has_segments, padding_id

# About what one more pass costs, in tokens: it adds to the gradient of every weight.
_MOST_PADDING = {"cpu": 128, "cuda": 4096}


class _Pass(NamedTuple):
    """A model's inputs, and the row and column in them of each wanted place."""

    inputs: dict[str, torch.Tensor]
    rows: np.ndarray
    columns: np.ndarray

    def wanted(self, padded: torch.Tensor) -> torch.Tensor:
        places = send(self.rows * padded.shape[1] + self.columns, padded.device)
        return padded.flatten(0, 1).index_select(0, places)


@dataclass(frozen=True)
class StockEncoder(EncoderModel):
    ignores_padding: bool = True
    """Not so for FNet or ConvBERT, whose texts then share a pass only at equal length."""
    head_takes_rows: bool = False
    """Whether the language-model head can be given the masked positions alone."""

    def hidden(self, batch: Batch) -> torch.Tensor:
        return self._run(batch, lambda part: part.wanted(self.stock.base_model(**part.inputs)[0]))

    def text_logits(self, batch: Batch) -> torch.Tensor:
        return self._run(batch, lambda part: part.wanted(self.stock(**part.inputs).logits[:, None]))

    def token_logits(self, batch: Batch) -> torch.Tensor:
        return self._run(batch, lambda part: part.wanted(self.stock(**part.inputs).logits))

    def masked_logits(self, batch: Batch) -> torch.Tensor:
        return self._run(batch, self._head_on_rows) if self.head_takes_rows else self.token_logits(batch)

    @torch.no_grad()
    def probed(self, masked: bool) -> Self:
        """With the shortcuts that change nothing for this model, which a few tokens show."""
        # A copy of the modules but not of the weights, as BigBird rebuilds itself for a short text.
        model = copy.deepcopy(self.stock, {id(weight): weight for weight in self.stock.parameters()}).eval()
        trial, ids = replace(self, stock=model), np.arange(10, 22) % model.config.vocab_size
        alone, padded = batch_of([ids[:8]], [[0]]), batch_of([ids[:8], ids], [[0, 7], [0]])

        def first_text(part: _Pass) -> torch.Tensor:
            return model.base_model(**part.inputs)[0][0]

        with torch.random.fork_rng(devices=[]):
            try:
                states = trial._run(alone, first_text)
                ignores_padding = _agree(states, trial._run(padded, first_text)[: len(states)])
            except Exception as error:
                raise InputError(f"{self.folder} cannot be run on text alone: {error}") from error
            head_takes_rows = False
            if masked:
                with suppress(Exception):  # A head that needs the padded shape fails in a way of its own.
                    short = replace(trial, head_takes_rows=True).masked_logits(padded)
                    head_takes_rows = _agree(trial.token_logits(padded), short)
        return replace(self, ignores_padding=ignores_padding, head_takes_rows=head_takes_rows)

    def _head_on_rows(self, part: _Pass) -> torch.Tensor:
        """The head gets the wanted hidden states as if they were one text."""

        def narrow(_module: Any, _inputs: Any, output: Any) -> None:
            output[next(iter(output))] = part.wanted(output[0])[None]

        with self.stock.base_model.register_forward_hook(narrow):
            return self.stock(**part.inputs).logits[0]

    def _run(self, batch: Batch, run: Callable[[_Pass], torch.Tensor]) -> torch.Tensor:
        config, device, starts = self.stock.config, self.stock.device, starts_of(batch.lengths)
        owners = np.searchsorted(starts, batch.places, side="right") - 1
        results, done = [], []
        for group in self._groups(np.unique(owners) if len(owners) else np.zeros(1, int), batch.lengths):
            members = np.sort(group)
            tokens, real = padded_rows(starts[members], batch.lengths[members])
            tokens = tokens.reshape(real.shape)
            inputs = {
                "input_ids": np.where(real, batch.ids[tokens], padding_id(config)),
                "attention_mask": real,
            }
            if batch.segments is not None and has_segments(config):
                inputs["token_type_ids"] = batch.segments[tokens] * real
            sent = {name: send(array.astype(np.int64), device) for name, array in inputs.items()}
            own = np.flatnonzero(np.isin(owners, members))
            rows, columns = np.searchsorted(members, owners[own]), batch.places[own] - starts[owners[own]]
            results.append(run(_Pass(sent, rows, columns)))
            done.append(own)
        if len(results) == 1:
            return results[0]
        return torch.cat(results).index_select(0, send(np.argsort(np.concatenate(done)), device))

    def _groups(self, sequences: np.ndarray, lengths: np.ndarray) -> list[list[int]]:
        if not is_sharded(self.stock):
            most_padding = _MOST_PADDING[self.stock.device.type] if self.ignores_padding else 0
            return like_sizes(sequences, lengths, most_padding)
        if not self.ignores_padding:
            raise InputError(
                f"A model of type {self.stock.config.model_type!r} is affected by padding, which ZeRO 3 "
                "needs. Set `pretrain.zero_stage` to 2 or less."
            )
        return [sequences.tolist()]


def _agree(plain: torch.Tensor, other: torch.Tensor) -> bool:
    return plain.shape == other.shape and bool((plain - other).norm() <= 1e-4 * plain.norm())
