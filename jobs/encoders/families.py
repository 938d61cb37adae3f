"""The families of encoder that have a packed path, with what transformers' interface does not tell.

Modules are named by their attribute paths. A head is its steps in order: modules, or `gelu`, `relu`, `tanh`.
"""

from dataclasses import dataclass, replace
from typing import Any, Literal


@dataclass(frozen=True)
class Wiring:
    """Where the packed path finds the modules of a layer like BERT's, and of the heads."""

    layers: str
    projections: tuple[str, str, str]
    """Query, key and value."""
    mixing: tuple[str, str]
    """The linear layer and the norm that follow the attention."""
    widening: tuple[str, str]
    """The feed-forward part's first linear layer and its activation."""
    narrowing: tuple[str, str]
    dropouts: tuple[str, str | None, str]
    """On the attention's weights, in `mixing` and in `narrowing`."""
    masked_head: tuple[str, ...]
    """Up to the output layer."""
    text_head: tuple[str, ...]


@dataclass(frozen=True)
class Family:
    """`Family()` runs on the stock path, and stands for every type that is not listed."""

    positions_follow_padding: bool = False
    """Whether a sequence's positions count on from the padding id, and not from 0."""
    pooler_head: tuple[str, ...] = ()
    """For `head: pooler`, where the stock classifier discards the pooler. The first step takes its place."""
    stored_as: tuple[str, str] | None = None
    """In a file of weights, the prefix of the encoder's names, and the name of its layers."""
    packed: Wiring | Literal["modernbert"] | None = None


_BERT = Wiring(
    layers="encoder.layer",
    projections=("attention.self.query", "attention.self.key", "attention.self.value"),
    mixing=("attention.output.dense", "attention.output.LayerNorm"),
    widening=("intermediate.dense", "intermediate.intermediate_act_fn"),
    narrowing=("output.dense", "output.LayerNorm"),
    dropouts=("attention.self.dropout", "attention.output.dropout", "output.dropout"),
    masked_head=("cls.predictions.transform",),
    text_head=("bert.pooler.dense", "tanh", "dropout", "classifier"),
)
_DISTILBERT = Wiring(
    layers="transformer.layer",
    projections=("attention.q_lin", "attention.k_lin", "attention.v_lin"),
    mixing=("attention.out_lin", "sa_layer_norm"),
    widening=("ffn.lin1", "ffn.activation"),
    narrowing=("ffn.lin2", "output_layer_norm"),
    dropouts=("attention.dropout", None, "ffn.dropout"),
    masked_head=("vocab_transform", "activation", "vocab_layer_norm"),
    text_head=("pre_classifier", "relu", "dropout", "classifier"),
)
_POOLER = ("classifier.dense", "tanh", "classifier.dropout", "classifier.out_proj")
_LM_HEAD = ("lm_head.dense", "gelu", "lm_head.layer_norm")
_ROBERTA = Family(
    positions_follow_padding=True,
    pooler_head=_POOLER,
    stored_as=("roberta", _BERT.layers),
    packed=replace(_BERT, masked_head=_LM_HEAD, text_head=("classifier.dropout", *_POOLER)),
)

FAMILIES = {
    "bert": Family(stored_as=("bert", _BERT.layers), packed=_BERT),
    "distilbert": Family(stored_as=("distilbert", _DISTILBERT.layers), packed=_DISTILBERT),
    "roberta": _ROBERTA,
    "xlm-roberta": _ROBERTA,
    "camembert": _ROBERTA,
    "modernbert": Family(stored_as=("model", "layers"), packed="modernbert"),
}
"""By `model_type`."""


def family_of(model_type: str) -> Family:
    return FAMILIES.get(model_type, Family())


def first_position(model_type: str, pad_token_id: int | None) -> int:
    """The row of the position table that a sequence starts at."""
    padding = 1 if pad_token_id is None else pad_token_id
    return padding + 1 if FAMILIES[model_type].positions_follow_padding else 0


def has_segments(config: Any) -> bool:
    """Whether a model tells the two texts of a pair apart by their token types."""
    return getattr(config, "type_vocab_size", 0) > 1


def padding_id(config: Any) -> int:
    return getattr(config, "pad_token_id", None) or 0
