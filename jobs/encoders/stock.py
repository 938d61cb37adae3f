"""Transformers' own forward pass, on a padded batch."""

from typing import Any

import numpy as np
import torch

from sarto.jobs.encoders.batch import Batch
from sarto.jobs.encoders.device import send
from sarto.jobs.encoders.encoder import EncoderModel
from sarto.jobs.encoders.families import has_segments


class StockEncoder(EncoderModel):
    def hidden(self, batch: Batch) -> torch.Tensor:
        return _at_places(_run(self.stock.base_model, batch).last_hidden_state, batch)

    def text_logits(self, batch: Batch) -> torch.Tensor:
        return _run(self.stock, batch).logits

    def token_logits(self, batch: Batch) -> torch.Tensor:
        return _at_places(_run(self.stock, batch).logits, batch)

    masked_logits = token_logits


def _real(batch: Batch) -> np.ndarray:
    return np.arange(batch.lengths.max()) < batch.lengths[:, None]


def _run(model: Any, batch: Batch) -> Any:
    real = _real(batch)

    def padded(values: np.ndarray | int, padding: int = 0) -> torch.Tensor:
        table = np.full(real.shape, padding)
        table[real] = values
        return send(table, model.device)

    inputs = {"input_ids": padded(batch.ids, model.config.pad_token_id or 0), "attention_mask": padded(1)}
    if batch.segments is not None and has_segments(model.config):
        inputs["token_type_ids"] = padded(batch.segments)
    return model(**inputs)


def _at_places(padded: torch.Tensor, batch: Batch) -> torch.Tensor:
    rows = np.flatnonzero(_real(batch))[batch.places]
    return padded.flatten(0, 1).index_select(0, send(rows, padded.device))
