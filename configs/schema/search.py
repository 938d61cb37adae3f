"""A fine-tuning group's `search`: a sweep over its settings."""

import math
from typing import Annotated, Any, Literal, Self, get_args, get_origin

from pydantic import Field, PositiveInt, TypeAdapter, ValidationError, field_validator, model_validator

from sarto.configs.errors import suggest
from sarto.configs.schema.section import EXECUTION, Section
from sarto.configs.schema.training import Training

DEFAULT_TRIALS = 16

_FORMS = "{choice: [a, b, ...]}, {uniform: [low, high]} or {loguniform: [low, high]}"
_UNSEARCHABLE = {
    "metric": "trials are compared by it. Set it on the group, outside `search`",
    "refit": "it happens after dev is scored. Set it on the group, outside `search`",
    **dict.fromkeys(
        ("folds", "average", "thresholds", "calibrate"),
        "it applies to the sweep's winner. Set it on the group, outside `search`",
    ),
    "encoder": "list several under `encoders`, and the sweep chooses among them",
    "encoders": "list several under `encoders`, and the sweep chooses among them",
    "seed": "the winner is trained on each of `seeds`",
    "seeds": "the winner is trained on each of them",
}
_LINEAR_SETTINGS = {"linear_c", "class_weights", "max_chars", "romanize"}


class Range(Section):
    """The values that a sweep tries for one setting. Give exactly one of these keys."""

    choice: tuple[Any, ...] | None = Field(None, min_length=1)
    """A list of values to choose from."""
    uniform: tuple[int | float, int | float] | None = None
    """`[low, high]`, sampled uniformly. Integer settings get integers."""
    loguniform: tuple[int | float, int | float] | None = None
    """`[low, high]`, sampled uniformly on a log scale."""

    @model_validator(mode="before")
    @classmethod
    def _has_one_form(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            raise ValueError(f"{given!r} is not a range. Write {_FORMS}")
        for form in given:
            if form not in cls.model_fields:
                raise ValueError(f"'{form}' is not a kind of range. {suggest(str(form), cls.model_fields)}")
        forms = {form: values for form, values in given.items() if values is not None}
        if len(forms) != 1:
            raise ValueError(f"give exactly one of {_FORMS}")
        [(form, values)] = forms.items()
        if not isinstance(values, list | tuple) or (form != "choice" and len(values) != 2):
            raise ValueError(f"{values!r} does not fit `{form}`. Write {_FORMS}")
        return given

    @property
    def bounds(self) -> tuple[Any, Any]:
        """The ends of a range that is no `choice`."""
        ends = self.uniform or self.loguniform
        assert ends
        return ends

    @property
    def size(self) -> float:
        """How many different values it holds."""
        if self.choice:
            return len(self.choice)
        low, high = self.bounds
        return high - low + 1 if isinstance(low, int) else math.inf


class Search(Section):
    """A hyperparameter sweep. If the group has several encoders, the encoder is searched too."""

    space: dict[str, Range] = Field(default_factory=dict)
    """The range of each fine-tuning setting to search. Other settings keep the group's values."""
    trials: PositiveInt | None = None
    """The maximum number of trials. The default is 16, or the whole grid. Raise it to extend a sweep."""
    method: Literal["random", "grid", "optuna"] = "random"
    """`random` search, `grid` search, or `optuna`, whose TPE sampler learns from earlier trials."""
    early_stopping: Literal["none", "asha", "median"] = "none"
    """How to stop weak trials. `asha` stops a trial that scores below most others at the same epoch. `median`
    stops a trial whose best score is below the median of the others' running means. `none` lets every trial
    finish."""
    grace_epochs: PositiveInt = 1
    """The number of epochs that a trial runs before it can be stopped early."""
    reduction: int = Field(3, ge=2)
    """ASHA's reduction factor. With 3, the best third of the trials pass each check, and each check comes
    after three times as many epochs as the last."""
    skip_lost: Annotated[bool, EXECUTION] = False
    """Pick a winner even if some trials were killed or ran out of memory. By default the sweep fails, and
    the next run continues those trials."""

    @field_validator("space")
    @classmethod
    def _ranges_fit_their_settings(cls, space: dict[str, Range]) -> dict[str, Range]:
        return {name: _fit(name, space[name]) for name in sorted(space)}

    @model_validator(mode="after")
    def _grid_has_only_choices(self) -> Self:
        for name, values in self.space.items():
            if self.method == "grid" and not values.choice:
                raise ValueError(f"a grid needs listed values. Give `{name}` a `choice`, or change `method`")
        return self

    def size(self, encoders: int) -> int:
        """How many trials it runs over this many encoders. No setting is tried twice."""
        points = max(encoders, 1) * math.prod(values.size for values in self.space.values())
        return int(min(points, self.trials or (points if self.method == "grid" else DEFAULT_TRIALS)))

    def check_group(self, training: Training, encoders: int) -> None:
        """Raise `ValueError` where the sweep could not tell this group's trials apart."""
        if not self.space and encoders < 2:
            raise ValueError("`search` has nothing to choose. Give it a `space`, or list several `encoders`")
        linear = training.model == "linear"
        for name in self.space:
            if linear and name not in _LINEAR_SETTINGS:
                raise ValueError(
                    f"the linear model has no `{name}` to search. {suggest(name, _LINEAR_SETTINGS)}"
                )
            if not linear and name == "linear_c":
                raise ValueError("only `model: linear` has a `linear_c` to search. Remove it from `space`")


def _fit(name: str, values: Range) -> Range:
    """The range with its values checked and converted as the setting itself would."""
    fields = Training.model_fields
    if name in _UNSEARCHABLE:
        raise ValueError(f"`{name}` cannot be searched: {_UNSEARCHABLE[name]}")
    if name not in fields:
        raise ValueError(
            f"'{name}' is not a fine-tuning setting. {suggest(name, fields.keys() - _UNSEARCHABLE)}"
        )
    if EXECUTION in fields[name].metadata:
        raise ValueError(f"`{name}` cannot be searched: it does not change the result")
    if values.choice:
        return Range(choice=_fit_choice(name, values.choice))
    kind = fields[name].annotation
    if kind is bool or get_origin(kind) is Literal:
        raise ValueError(f"`{name}` is not a number. Give it a `choice`")
    low, high = (_convert(name, end) for end in values.bounds)
    if low >= high:
        raise ValueError(f"`{name}` ranges from {low} to {high}. Put the lower end first, or use `choice`")
    if values.loguniform and low <= 0:
        raise ValueError(f"`{name}` has a `loguniform` range from {low}. Start above 0, or use `uniform`")
    return Range(uniform=(low, high)) if values.uniform else Range(loguniform=(low, high))


def _fit_choice(name: str, given: tuple[Any, ...]) -> tuple[Any, ...]:
    choice = tuple(_convert(name, value) for value in given)
    for position, value in enumerate(choice):
        if value in choice[:position]:
            raise ValueError(f"`{name}` lists {value!r} twice. Remove one")
    if name == "model" and "linear" in choice:
        raise ValueError("`model` cannot range over `linear`, which has no encoder. Give it its own group")
    if name == "precision" and "auto" in choice:
        raise ValueError("`precision` cannot range over `auto`. Name the precisions")
    return choice


def _convert(name: str, value: Any) -> Any:
    field = Training.model_fields[name]
    kind: Any = Annotated[field.annotation, *field.metadata, None]
    try:
        return TypeAdapter(kind, config={"allow_inf_nan": False}).validate_python(value)
    except ValidationError as error:
        if get_origin(field.annotation) is Literal:
            reason = suggest(str(value), get_args(field.annotation))
        else:
            reason = error.errors()[0]["msg"]
        raise ValueError(f"`{name}` cannot be {value!r}. {reason}") from None
