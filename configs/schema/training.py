"""The settings of one fine-tuned model."""

from typing import Annotated, Literal

from pydantic import Field, PositiveFloat, PositiveInt

from sarto.configs.schema.section import EXECUTION, Section
from sarto.configs.schema.values import Duration, Precision
from sarto.configs.task_kinds import FIXED_SETTINGS, ChosenMetric, unfit_metric


class Training(Section):
    """The settings for training one model on a task. A sweep can search most of them."""

    model: Literal["transformer", "fusion", "linear"] = "transformer"
    """`transformer` is an encoder with a task head. `fusion` adds character and word BiLSTMs to the encoder.
    `linear` is a linear model on character n-grams."""
    epochs: PositiveInt = 3
    """The number of passes over the training data. The epoch with the best dev score is kept. With `folds`,
    the held-out fold is used instead of dev."""
    patience: PositiveInt | None = None
    """Stop early after this many epochs in a row without a better score."""
    batch_size: PositiveInt = 32
    """The number of texts in each optimizer step. In an entity task, each window of a long text counts as
    one."""
    lr: PositiveFloat = 2e-5
    """The peak learning rate. After warm-up, it decays linearly to zero."""
    head_lr: PositiveFloat | None = None
    """The peak learning rate of the layers on top of the encoder. The default is `lr`, or 1e-3 for the fusion
    model."""
    layer_decay: float = Field(1.0, gt=0, le=1)
    """Layer-wise learning-rate decay. The top layer uses `lr`. Each lower layer uses the rate of the layer
    above, multiplied by this factor."""
    warmup_ratio: float = Field(0.1, ge=0, le=1)
    """The length of the learning-rate warm-up, as a fraction of all steps."""
    weight_decay: float = Field(0.01, ge=0)
    """AdamW's weight decay. It is not applied to biases or normalisation layers."""
    max_grad_norm: float = Field(1.0, ge=0)
    """Clip gradients to this norm. 0 turns clipping off."""
    head: Literal["standard", "pooler"] = "standard"
    """The classification head. `standard` is transformers' own. `pooler` is the encoder's pooler output, then
    dropout and a linear layer. The two differ only in the RoBERTa family."""
    head_dropout: float | None = Field(None, ge=0, lt=1)
    """The head's dropout rate. The default is the encoder's own, or 0.4 for the fusion model's BiLSTMs."""
    max_length: int = Field(512, ge=8)
    """The maximum text length in tokens, capped at the encoder's limit. Longer texts are truncated. In an
    entity task, they are read in overlapping windows instead."""
    max_chars: PositiveInt | None = None
    """Truncate texts to this many characters, at a word boundary."""
    romanize: bool = False
    """Transliterate non-Latin scripts into Latin letters before tokenising."""
    class_weights: Literal["none", "sqrt", "balanced"] = "none"
    """Weight the loss by class. `balanced` uses the inverse of each class's frequency, `sqrt` uses the square
    root of that, and `none` weights all classes equally."""
    metric: ChosenMetric | None = None
    """The dev metric that chooses the best epoch and hyperparameters. The default is weighted F1 for
    classification, macro F1 for multi-label, Pearson for regression, and micro F1 for entities."""
    refit: bool = False
    """After choosing the best epoch on dev, retrain on train and dev together, up to that epoch."""
    precision: Precision = "auto"
    """`auto` is bf16 on GPUs, fp16 on those without bf16 (V100, T4), and fp32 on CPUs."""
    linear_c: PositiveFloat = 1.0
    """The linear model's inverse regularisation strength, as scikit-learn's `C`."""
    micro_batch_tokens: Annotated[PositiveInt | None, EXECUTION] = None
    """The maximum number of tokens in one forward pass. Larger batches use gradient accumulation. Lower it if
    you run out of memory."""
    checkpoint_every: Annotated[Duration, EXECUTION] = 600
    """Save a checkpoint this often within an epoch. One is also saved after each epoch."""

    def unfit_for(self, task_kind: str) -> str | None:
        """Why these settings cannot be used on a task of this kind, if they cannot."""
        for name, reason in FIXED_SETTINGS.get(task_kind, {}).items():
            if (value := getattr(self, name)) != Training.model_fields[name].default:
                return f"{reason.format(value)}. Remove `{name}`"
        return unfit_metric(self.metric, task_kind)
