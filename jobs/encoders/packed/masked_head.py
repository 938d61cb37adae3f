"""The masked-language-model head of each family, applied to chosen rows of the hidden state."""

from typing import Any

import torch
from torch.nn import functional


def head_features(masked_lm: Any, hidden: torch.Tensor) -> torch.Tensor:
    """What the output layer reads."""
    match masked_lm.config.model_type:
        case "bert":
            return masked_lm.cls.predictions.transform(hidden)
        case "distilbert":
            return masked_lm.vocab_layer_norm(masked_lm.activation(masked_lm.vocab_transform(hidden)))
        case _:
            return masked_lm.lm_head.layer_norm(functional.gelu(masked_lm.lm_head.dense(hidden)))


def masked_logits(masked_lm: Any, hidden: torch.Tensor) -> torch.Tensor:
    """`[rows, vocabulary]`."""
    return masked_lm.get_output_embeddings()(head_features(masked_lm, hidden))
