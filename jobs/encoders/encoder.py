"""What an encoder is to the rest of Sarto: a transformers model with one head, and a way to run it."""

import shutil
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.nn import functional

from sarto.jobs.encoders.batch import IGNORED, Batch, MaskedBatch
from sarto.jobs.encoders.device import autocast, send
from sarto.jobs.encoders.families import Family, padding_id
from sarto.jobs.encoders.files.own_code import runs_own_code
from sarto.jobs.encoders.loading import load_encoder

_FUNCTIONS = {"gelu": functional.gelu, "relu": torch.relu, "tanh": torch.tanh}


@dataclass(frozen=True)
class EncoderModel(ABC):
    """`load_encoder` picks the implementation. Each output has a row for each of the batch's `places`."""

    stock: Any
    """The transformers model, which holds all weights."""
    family: Family
    folder: Path
    drawn: Sequence[str]
    """The weights that the folder lacked, which are random."""

    @property
    def random_head(self) -> list[str]:
        """The drawn weights outside the encoder."""
        return [name for name in self.drawn if not name.startswith(f"{self.stock.base_model_prefix}.")]

    @abstractmethod
    def hidden(self, batch: Batch) -> torch.Tensor:
        """The last hidden state."""

    @abstractmethod
    def text_logits(self, batch: Batch) -> torch.Tensor:
        """The places are the sequences' first tokens."""

    @abstractmethod
    def token_logits(self, batch: Batch) -> torch.Tensor: ...

    @abstractmethod
    def masked_logits(self, batch: Batch) -> torch.Tensor: ...

    def masked_loss(self, device: torch.device, dtype: torch.dtype) -> "MaskedLoss":
        return MaskedLoss(self, device, dtype)

    def pooler_logits(self, batch: Batch) -> torch.Tensor:
        """`text_logits` with no more than dropout and a linear layer on the pooler's output."""
        steps = self.family.pooler_head
        return self.through(steps, self.hidden(batch)) if steps else self.text_logits(batch)

    def take_pooler(self, source: Path) -> None:
        """Start the head from an encoder's pooler, also where transformers' own classifier discards that."""
        if steps := self.family.pooler_head:
            pooler = load_encoder(source, "none").stock.pooler
            self.stock.get_submodule(steps[0]).load_state_dict(pooler.dense.state_dict())

    def through(self, head: Sequence[str], rows: torch.Tensor) -> torch.Tensor:
        for step in head:
            rows = (_FUNCTIONS.get(step) or self.stock.get_submodule(step))(rows)
        return rows

    def depths(self) -> dict[nn.Parameter, int]:
        """How far each weight lies below the head: 1 in the last layer, and most in the embeddings."""
        body = self.stock.base_model
        stacks = [module for module in body.modules() if isinstance(module, nn.ModuleList)]
        layers = max(
            stacks, key=lambda stack: sum(w.numel() for w in stack.parameters()), default=nn.ModuleList()
        )
        in_layers = {
            weight: len(layers) - n for n, layer in enumerate(layers) for weight in layer.parameters()
        }
        # What is declared before the layers feeds them, and so does any table, such as of relative positions.
        below = {*takewhile(lambda weight: weight not in in_layers, body.parameters())}
        below |= {module.weight for module in body.modules() if isinstance(module, nn.Embedding)}
        bottom = len(layers) + 1
        return {w: in_layers.get(w, bottom if w in below else 0) for w in self.stock.parameters()}

    @property
    def has_plain_table(self) -> bool:
        """Whether the word embeddings are a mere lookup, of the batch's own ids and the padding row."""
        table, config = self.stock.get_input_embeddings(), self.stock.config
        if type(table) is not nn.Embedding or getattr(config, "is_encoder_decoder", False):
            return False
        return (table.padding_idx or 0) == padding_id(config) and not runs_own_code(self.folder)

    def save_masked_lm(self, folder: Path) -> None:
        """With any pooler that its own folder has: masked models drop it, but classifiers read it."""
        body, state = self.stock.base_model, self.stock.state_dict()
        if runs_own_code(self.folder):  # Transformers would save the code of this head alone.
            folder.mkdir(parents=True, exist_ok=True)
            for file in self.folder.glob("*.py"):
                shutil.copyfile(file, folder / file.name)
        elif getattr(body, "pooler", True) is None:
            bare = load_encoder(self.folder, "none")
            if bare.stock.pooler is not None and not bare.drawn:
                state |= bare.stock.pooler.state_dict(prefix=f"{self.stock.base_model_prefix}.pooler.")
        # A pooler that was drawn and never trained must not pass for a pretrained one.
        kept = {name: w for name, w in state.items() if not (name in self.drawn and ".pooler." in name)}
        self.stock.save_pretrained(folder, state_dict=kept)


class MaskedLoss(nn.Module):
    """Gives the sum of a batch's token losses. Weights and gradients stay in fp32."""

    def __init__(self, encoder: EncoderModel, device: torch.device, dtype: torch.dtype) -> None:
        super().__init__()
        self.encoder, self.masked_lm = encoder, encoder.stock.to(device)
        self.device, self.compute_dtype = device, dtype
        self.compiled: Any = None
        """What `use_compiled` built. Training goes on without it once this is None again."""

    def forward(self, batch: MaskedBatch) -> torch.Tensor:
        with autocast(self.device, self.compute_dtype):
            logits = self.encoder.masked_logits(batch).float()
        targets = send(batch.targets, self.device)
        return functional.cross_entropy(logits, targets, ignore_index=IGNORED, reduction="sum")

    def use_compiled(self, longest: int) -> str | None:
        """Train under torch.compile on sequences up to that length, or say what stands in the way."""
        return f"it is not used for models of type {self.masked_lm.config.model_type!r}"

    def weights(self) -> dict[str, nn.Parameter]:
        """What is trained, under the stock model's names."""
        return {name: weight for name, weight in self.masked_lm.named_parameters() if weight.requires_grad}
