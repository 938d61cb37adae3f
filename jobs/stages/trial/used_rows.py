"""Training only the embedding rows that a task uses.

A multilingual encoder has most of its weights in its embedding table, and a task meets a few percent of it.
AdamW does nothing to a row without gradients but decay it, so the other rows can sit the training out.
"""

from collections.abc import Iterable

import torch
from torch import nn


class UsedRows(nn.Module):
    """Stands in for an `nn.Embedding`, for the given ids only."""

    slots: torch.Tensor

    def __init__(self, full: nn.Embedding, ids: Iterable[int]) -> None:
        super().__init__()
        self._full = full.weight.detach()
        self._full_padding = full.padding_idx
        self._ids = torch.tensor(sorted({*ids, full.padding_idx or 0}))
        # Any other id points past the table, and fails instead of reading another token's row.
        slots = torch.full((full.num_embeddings,), len(self._ids) + 1)
        slots[self._ids] = torch.arange(len(self._ids))
        self.register_buffer("slots", slots, persistent=False)
        self.padding_idx = None if full.padding_idx is None else int(slots[full.padding_idx])
        # The last row is ones, and is never read. The optimizer decays it as it would any unused row, so
        # it holds their factor, through schedules and checkpoints.
        self.weight = nn.Parameter(torch.cat([self._full[self._ids], torch.ones(1, full.embedding_dim)]))

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        return nn.functional.embedding(self.slots[ids], self.weight, self.padding_idx)

    def whole(self) -> nn.Embedding:
        """The table that training all of it would have given."""
        trained = self.weight.detach().cpu()
        table = self._full * trained[-1]
        table[self._ids] = trained[:-1]
        return nn.Embedding.from_pretrained(table, freeze=False, padding_idx=self._full_padding)
