"""An encoder's `pretrain`: more masked-language-model training."""

from typing import Annotated, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from sarto.configs.schema.section import EXECUTION, Section
from sarto.configs.schema.values import Duration, Name, OneOrMore, Precision

Beta = Annotated[float, Field(ge=0, lt=1)]


class Pretrain(Section):
    """Masked-language-model training on a corpus, or on a task's texts."""

    corpus: Name | None = None
    """The corpus to train on. Give this or `task`."""
    task: Name | None = None
    """The task whose texts to train on."""
    splits: Annotated[tuple[Literal["train", "dev", "test"], ...], OneOrMore] = Field(
        ("train",), min_length=1
    )
    """Which of the task's splits are trained on. The first one left out gives the held-out loss."""
    max_chars: PositiveInt | None = None
    """Trim a task's texts to this many characters, at a word boundary."""
    max_length: int = Field(512, ge=8)
    """Tokens in a sequence at most, special tokens included. Longer text is split."""
    join_sentences: bool = False
    """Fill each sequence with consecutive sentences, with a separator after each."""
    domain_weights: dict[Name, PositiveFloat] = Field(default_factory=dict)
    """How many times an epoch goes through a domain: 2 repeats it, 0.5 draws half. The default is once."""
    epochs: PositiveInt = 1
    """Passes over the data."""
    max_steps: PositiveInt | None = None
    """Optimizer steps. It stands for `epochs` when given."""
    batch_size: PositiveInt = 32
    """Sequences in a step, over all ranks. Accumulation is derived from it."""
    lr: PositiveFloat = 5e-5
    """The peak learning rate, which then decays linearly to zero."""
    warmup_ratio: float = Field(0.0, ge=0, le=1)
    """The share of steps over which the rate rises."""
    weight_decay: float = Field(0.01, ge=0)
    """AdamW's weight decay, on all but biases and norms."""
    betas: tuple[Beta, Beta] = (0.9, 0.999)
    """AdamW's betas."""
    max_grad_norm: float = Field(1.0, ge=0)
    """Gradients are clipped to this norm; 0 turns that off."""
    mask_probability: float = Field(0.15, gt=0, lt=1)
    """The share of tokens to predict."""
    seed: int = Field(0, ge=0)
    """The seed of data order, masks and dropout."""
    precision: Precision = "auto"
    """`auto` is bf16 on GPUs and fp32 on CPUs."""
    held_out_tokens: int = Field(131072, ge=0)
    """About how much of the held-out text the held-out loss is measured on; 0 turns that off."""
    held_out_steps: Annotated[PositiveInt | None, EXECUTION] = None
    """Measure it every so many steps. By default up to 20 times, for about a twentieth of the run's time."""
    zero_stage: Annotated[int, EXECUTION] = Field(0, ge=0, le=3)
    """DeepSpeed's ZeRO stage. Above 0, training state is spread over the ranks, and nothing is compiled."""
    micro_batch_tokens: Annotated[PositiveInt | None, EXECUTION] = None
    """Tokens in one forward pass of a rank. By default it is sized to the device."""
    compile: Annotated[bool | None, EXECUTION] = None
    """Use `torch.compile` on GPUs. By default it is used where the run is long enough to repay the wait."""
    checkpoint_steps: Annotated[PositiveInt | None, EXECUTION] = None
    """Save a checkpoint every so many steps, as well as by time."""
    checkpoint_every: Annotated[Duration, EXECUTION] = 1800
    """Save a checkpoint this often."""

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.corpus is None) == (self.task is None):
            raise ValueError("give either `corpus` or `task`")
        return self
