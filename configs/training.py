"""The settings of one fine-tuned model."""

from typing import Literal

from pydantic import Field, PositiveFloat, PositiveInt

from sarto.configs.section import Section
from sarto.configs.values import Precision


class Training(Section):
    """How one model is trained on a task. A search can range over any of these."""

    model: Literal["transformer", "fusion", "linear"] = "transformer"
    """An encoder with a head; an encoder fused with character and word BiLSTMs; or character n-grams."""
    epochs: PositiveInt = 3
    """Passes over the training file. The best on dev is kept."""
    batch_size: PositiveInt = 32
    """Texts in a step."""
    lr: PositiveFloat = 2e-5
    """The peak learning rate, which then decays linearly to zero."""
    warmup_ratio: float = Field(0.1, ge=0, le=1)
    """The share of steps over which the rate rises."""
    weight_decay: float = Field(0.01, ge=0)
    """AdamW's weight decay, on all but biases and norms."""
    max_length: int = Field(512, ge=8)
    """Tokens in a text at most, or fewer where the encoder has a lower limit."""
    max_chars: PositiveInt | None = None
    """Trim texts to this many characters, at a word boundary."""
    romanize: bool = False
    """Write other scripts in Latin letters first."""
    class_weights: Literal["none", "balanced"] = "none"
    """`balanced` weighs each class's loss by the inverse of its frequency."""
    metric: Literal["weighted_f1", "macro_f1", "micro_f1", "accuracy"] | None = None
    """The dev score that picks the best epoch and setting: by default weighted F1, or micro F1 for entities."""
    refit: bool = False
    """After picking the best epoch, train again for that long on train and dev together."""
    precision: Precision = "auto"
    """`auto` is bf16 on GPUs and fp32 on CPUs."""
    linear_c: PositiveFloat = 1.0
    """The linear model's inverse regularisation strength."""
