"""An encoder's `pretrain`: more masked-language-model training."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from sarto.configs.schema.deepspeed import (
    OTHER_RESULT,
    STAGE,
    Decided,
    DeepSpeedConfig,
    dotted,
    objections,
)
from sarto.configs.schema.section import EXECUTION, Section
from sarto.configs.schema.values import Duration, Name, OneOrMore, Precision, check_name

Beta = Annotated[float, Field(ge=0, lt=1)]
MaskRate = Annotated[float, Field(gt=0, lt=1)]
Schedule = Literal["linear", "cosine", "constant", "wsd"]


def split_step(reference: str) -> tuple[str, int | None]:
    """An encoder's name and step, from `NAME@STEP` or `NAME`."""
    name, _, step = reference.partition("@")
    return (name, int(step)) if step.isdecimal() else (reference, None)


def _check_encoder(reference: str) -> str:
    check_name(split_step(reference)[0])
    return reference


EncoderName = Annotated[str, AfterValidator(_check_encoder)]
"""An encoder of the recipe, or `NAME@STEP` for one of its `keep_steps`."""


class Pretrain(Section):
    """Masked language model (MLM) training on a corpus or on a task's texts."""

    corpus: Name | None = None
    """The corpus to train on. Set either this or `task`."""
    task: Name | None = None
    """The task whose texts to train on (task-adaptive pretraining). Its labels are not used."""
    splits: Annotated[tuple[Literal["train", "dev", "test"], ...], OneOrMore] = Field(
        ("train",), min_length=1
    )
    """The task's splits to train on. Held-out loss is measured on the first split that is not listed."""
    max_chars: PositiveInt | None = None
    """Truncate the task's texts to this many characters, at a word boundary."""
    max_length: int = Field(512, ge=8)
    """The maximum sequence length in tokens, including special tokens. Longer text is split."""
    join_sentences: bool = False
    """Pack consecutive sentences into each sequence, with a separator token after each."""
    domain_weights: dict[Name, PositiveFloat] = Field(default_factory=dict)
    """A sampling weight for each domain. In each epoch, a domain of weight 2 is read twice, and half of a
    domain of weight 0.5 is read. The default is 1."""
    epochs: PositiveInt = 1
    """The number of passes over the data."""
    max_steps: PositiveInt | None = None
    """The number of optimizer steps. If set, it overrides `epochs`."""
    batch_size: PositiveInt = 32
    """The global batch size, in sequences. Gradient accumulation is set automatically to reach it."""
    lr: PositiveFloat = 5e-5
    """The peak learning rate."""
    schedule: Schedule = "linear"
    """The learning-rate schedule after warm-up. `linear` and `cosine` decay to zero, and `constant` does not
    decay. `wsd` (warm-up, stable, decay) decays only at the end, so you can extend a finished run by raising
    `max_steps`."""
    warmup_ratio: float = Field(0.0, ge=0, le=1)
    """The length of the learning-rate warm-up, as a fraction of all steps."""
    warmup_steps: NonNegativeInt = 0
    """The length of the warm-up in steps, instead of `warmup_ratio`. Use this with `wsd`."""
    decay_ratio: float = Field(0.1, ge=0, le=1)
    """With `wsd`, the length of the final decay, as a fraction of all steps."""
    weight_decay: float = Field(0.01, ge=0)
    """AdamW's weight decay. It is not applied to biases or normalisation layers."""
    betas: tuple[Beta, Beta] = (0.9, 0.999)
    """AdamW's betas."""
    max_grad_norm: float = Field(1.0, ge=0)
    """Clip gradients to this norm. 0 turns clipping off."""
    mask_probability: MaskRate = 0.15
    """The fraction of tokens to mask."""
    final_mask_probability: MaskRate | None = None
    """The masking rate at the last step. The rate moves linearly from `mask_probability` to this value over
    the run. With `wsd`, it changes only during the decay."""
    whole_word_masking: bool = False
    """Mask all tokens of a word together."""
    seed: int = Field(0, ge=0)
    """The random seed for data order, masking and dropout."""
    precision: Precision = "auto"
    """`auto` is bf16 on GPUs, fp16 on those without bf16 (V100, T4), and fp32 on CPUs."""
    held_out_tokens: int = Field(131072, ge=0)
    """The approximate number of tokens on which held-out loss is measured. 0 turns evaluation off."""
    held_out_steps: Annotated[PositiveInt | None, EXECUTION] = None
    """Measure held-out loss every this many steps. By default it is measured up to 20 times, and takes about
    5% of the run's time at most."""
    keep_steps: Annotated[tuple[PositiveInt, ...], OneOrMore, EXECUTION] = ()
    """Also save the model after each of these steps. Use it as `NAME@STEP` wherever you can name an
    encoder."""
    deepspeed: DeepSpeedConfig = Field(default_factory=dict)
    """Extra DeepSpeed settings, such as offload. Write them inline, or give the path of a JSON file."""
    zero_stage: Annotated[int, EXECUTION] = Field(0, ge=0, le=3)
    """DeepSpeed's ZeRO stage. Stages 1 to 3 shard the training state across ranks, and do not use
    `torch.compile`."""
    micro_batch_tokens: Annotated[PositiveInt | None, EXECUTION] = None
    """The maximum number of tokens in one forward pass on one rank. By default it is chosen to fit the
    device."""
    compile: Annotated[bool | None, EXECUTION] = None
    """Use `torch.compile` on GPUs. By default it is used only if the run is long enough to be worth the
    compile time."""
    checkpoint_steps: Annotated[PositiveInt | None, EXECUTION] = None
    """Save a checkpoint every this many steps, in addition to `checkpoint_every`."""
    checkpoint_every: Annotated[Duration, EXECUTION] = 1800
    """The time between checkpoints."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if (self.corpus is None) == (self.task is None):
            raise ValueError("give either `corpus` or `task`")
        if self.warmup_ratio and self.warmup_steps:
            raise ValueError("give either `warmup_ratio` or `warmup_steps`")
        if self.schedule != "wsd" and "decay_ratio" in self.identity():
            raise ValueError("`decay_ratio` is for `schedule: wsd`. Remove it")
        if self.final_mask_probability and not self.decay_ratio:
            raise ValueError("with `wsd`, masking changes during the decay. Raise `decay_ratio`")
        if self.max_steps and (reason := self.unfit_for(self.max_steps)):
            raise ValueError(reason)
        return self

    @model_validator(mode="after")
    def _agrees_with_deepspeed(self) -> Self:
        """The ZeRO stage and the precision are taken from there, where the recipe leaves them open."""
        given, taken = dotted(self.deepspeed), vars(self)  # Frozen only once it is validated.
        if "zero_stage" not in self.model_fields_set and given.get(STAGE) in range(4):
            taken["zero_stage"] = int(given[STAGE])
        for precision in ("bf16", "fp16"):
            if self.precision == "auto" and given.get(f"{precision}.enabled") is True:
                taken["precision"] = precision
        if found := list(objections(self.deepspeed, self._decided())):
            raise ValueError(
                f'in `deepspeed`, {" ".join(found)} Correct or remove such keys, or set them to "auto"'
            )
        for part, least in (("offload_optimizer", 1), ("offload_param", 3)):
            if given.get(f"zero_optimization.{part}.device", "none") != "none" and self.zero_stage < least:
                raise ValueError(f"in `deepspeed`, `{part}` needs ZeRO stage {least}. Raise `{STAGE}`")
        return self

    def _decided(self) -> dict[str, Decided]:
        def by(setting: str, *allowed: object) -> Decided:
            value = self.model_dump(mode="json")[setting]
            return Decided(allowed or (value,), f"the recipe's `{setting}` is {value}")

        packing = Decided((), "micro-batches follow from the recipe's `micro_batch_tokens`")
        return {
            STAGE: by("zero_stage"),
            "train_batch_size": by("batch_size"),
            **dict.fromkeys(("train_micro_batch_size_per_gpu", "gradient_accumulation_steps"), packing),
            "gradient_clipping": by("max_grad_norm"),
            "optimizer": Decided((), "the optimizer is torch's AdamW"),
            "optimizer.type": Decided(("AdamW", "adamw", "Adam", "adam"), "the optimizer is AdamW"),
            "optimizer.params.eps": Decided((1e-8,), "AdamW's epsilon is 1e-8"),
            **{f"optimizer.params.{name}": by(name) for name in ("lr", "betas", "weight_decay")},
            "zero_force_ds_cpu_optimizer": Decided((False,), "the optimizer is torch's AdamW"),
            "scheduler": Decided((), f"the recipe's `schedule` is {self.schedule}"),
            # On a GPU, `auto` is bf16.
            "bf16.enabled": by("precision", None if self.precision == "auto" else self.precision == "bf16"),
            "fp16.enabled": by("precision", self.precision == "fp16"),
            "fp16": Decided(() if self.precision == "fp16" else None, "Sarto scales the loss itself"),
        }

    def identity(self, *without: str) -> dict[str, Any]:
        """Of `deepspeed`, only the keys that change the result count."""
        lossy = {key: value for key, value in dotted(self.deepspeed).items() if key in OTHER_RESULT}
        return super().identity("deepspeed", *without) | ({"deepspeed": lossy} if lossy else {})

    def warmup(self, steps: int) -> int:
        """The steps of warm-up, in a run of that many."""
        return self.warmup_steps or math.ceil(steps * self.warmup_ratio)

    def decay_start(self, steps: int) -> int:
        """With `wsd`, the steps before the decay. Up to there, a longer run is the same."""
        return steps - math.ceil(round(steps * self.decay_ratio, 6))

    def unfit_for(self, steps: int) -> str | None:
        """Why a run of that many steps cannot have these settings, if it cannot."""
        if (last := max(self.keep_steps, default=0)) > steps:
            return f"`keep_steps` has {last}, but the run has {steps} steps. Remove it, or train for longer"
        room = self.decay_start(steps) if self.schedule == "wsd" else steps
        if self.warmup(steps) > room:
            return f"the warm-up takes {self.warmup(steps)} steps, but only {room} are available. Shorten it"
        return None
