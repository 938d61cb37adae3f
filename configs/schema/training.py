"""The settings of one fine-tuned model."""

from typing import Annotated, Literal

from pydantic import Field, PositiveFloat, PositiveInt

from sarto.configs.schema.section import EXECUTION, Section
from sarto.configs.schema.values import Precision
from sarto.configs.task_kinds import FIXED_SETTINGS, ChosenMetric, unfit_metric


class Training(Section):
    """How one model is trained on a task. A search can range over any of these."""

    model: Literal["transformer", "fusion", "linear"] = "transformer"
    """An encoder with a head; an encoder fused with character and word BiLSTMs; or character n-grams."""
    epochs: PositiveInt = 3
    """Passes over the training file. The best on dev is kept, or with `folds`, the best on the fold."""
    patience: PositiveInt | None = None
    """Stop early, after this many epochs in a row without a better score."""
    batch_size: PositiveInt = 32
    """Texts in a step. Each window of a long entity sentence counts as one."""
    lr: PositiveFloat = 2e-5
    """The peak learning rate, which then decays linearly to zero."""
    head_lr: PositiveFloat | None = None
    """The peak rate of all that is on top of the encoder: by default `lr`, or 1e-3 in the fusion model."""
    layer_decay: float = Field(1.0, gt=0, le=1)
    """The encoder's top layer learns at `lr`, and each layer below it at this times the rate above."""
    warmup_ratio: float = Field(0.1, ge=0, le=1)
    """The share of steps over which the rate rises."""
    weight_decay: float = Field(0.01, ge=0)
    """AdamW's weight decay, on all but biases and norms."""
    max_grad_norm: float = Field(1.0, ge=0)
    """Gradients are clipped to this norm; 0 turns that off."""
    head: Literal["standard", "pooler"] = "standard"
    """A classifier's head: transformers' own, or the encoder's pooler output, dropout and a linear layer.
    The two differ only in the RoBERTa family."""
    head_dropout: float | None = Field(None, ge=0, lt=1)
    """Dropout in the head: by default the encoder's own, or 0.4 on the fusion model's BiLSTMs."""
    max_length: int = Field(512, ge=8)
    """Tokens in a text at most, or fewer where the encoder has a lower limit. Longer text is cut for
    classification, and read in overlapping windows for entities."""
    max_chars: PositiveInt | None = None
    """Trim texts to this many characters, at a word boundary."""
    romanize: bool = False
    """Write other scripts in Latin letters first."""
    class_weights: Literal["none", "sqrt", "balanced"] = "none"
    """`balanced` weighs each class's loss by the inverse of its frequency, and `sqrt` by the root of that."""
    metric: ChosenMetric | None = None
    """The dev score that picks epochs and settings: by default weighted F1, macro F1 for multi-label,
    Pearson for regression, or micro F1 for entities."""
    refit: bool = False
    """After picking the best epoch, train again for that long on train and dev together."""
    precision: Precision = "auto"
    """`auto` is bf16 on GPUs and fp32 on CPUs."""
    linear_c: PositiveFloat = 1.0
    """The linear model's inverse regularisation strength."""
    micro_batch_tokens: Annotated[PositiveInt | None, EXECUTION] = None
    """Tokens in one forward pass; a larger batch takes several. Lower it if memory runs out."""

    def unfit_for(self, task_kind: str) -> str | None:
        """Why these settings cannot be used on a task of this kind, if they cannot."""
        for name, reason in FIXED_SETTINGS.get(task_kind, {}).items():
            if (value := getattr(self, name)) != Training.model_fields[name].default:
                return f"{reason.format(value)}. Remove `{name}`"
        return unfit_metric(self.metric, task_kind)
