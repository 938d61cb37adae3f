"""A user's DeepSpeed configuration: which of its keys reach DeepSpeed, and which the recipe decides."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import BeforeValidator, JsonValue, WithJsonSchema

from sarto.configs.errors import suggest
from sarto.configs.schema.values import locate

ZERO = "zero_optimization"
STAGE = f"{ZERO}.stage"

_IN_ZERO = """allgather_bucket_size allgather_partitions contiguous_gradients overlap_comm reduce_bucket_size
reduce_scatter round_robin_gradients sub_group_size use_multi_rank_bucket_allreduce
stage3_gather_16bit_weights_on_model_save stage3_max_live_parameters stage3_max_reuse_distance
stage3_model_persistence_threshold stage3_param_persistence_threshold stage3_prefetch_bucket_size"""
_IN_OFFLOAD = {
    "offload_optimizer": "device nvme_path pin_memory buffer_count pipeline_read pipeline_write fast_init",
    "offload_param": "device nvme_path pin_memory buffer_count buffer_size max_in_cpu",
}
_AT_THE_TOP = """aio comms_logger dump_state log_level memory_breakdown steps_per_print wall_clock_breakdown
zero_allow_untested_optimizer"""

SAME_RESULT = (
    *_AT_THE_TOP.split(),
    *(f"{ZERO}.{name}" for name in _IN_ZERO.split()),
    *(f"{ZERO}.{part}.{name}" for part, names in _IN_OFFLOAD.items() for name in names.split()),
)
"""Where tensors lie, how they travel, and what is logged."""
OTHER_RESULT = ("communication_data_type",)
"""These lose precision, and so count in a stage's key."""

_CHOICES: dict[str, list[object]] = {
    STAGE: [0, 1, 2, 3],
    "communication_data_type": ["fp32", "bf16", "fp16"],
    **{f"{ZERO}.{part}.device": ["none", "cpu", "nvme"] for part in _IN_OFFLOAD},
}


class Decided(NamedTuple):
    """A DeepSpeed key that is not passed on, since Sarto does that work."""

    allowed: tuple[object, ...] | None
    """The values that say the same as the recipe. None where the key would have no effect in any case."""
    reason: str


def _read(value: Any) -> Any:
    """A file is read as the recipe loads, so that queued jobs do not depend on it."""
    if not isinstance(value, str):
        return value
    path = Path(locate(value))
    try:
        return json.loads(path.read_bytes(), object_pairs_hook=_without_repeats)
    except OSError as error:
        raise ValueError(f"{path}: {error.strerror}") from None
    except ValueError as error:
        raise ValueError(f"{path} is not valid JSON: {error}") from None


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    names = [name for name, _ in pairs]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise ValueError(f"it has the key {repeated[0]!r} twice")
    return dict(pairs)


DeepSpeedConfig = Annotated[
    dict[str, JsonValue], BeforeValidator(_read), WithJsonSchema({"type": ["object", "string"]})
]


def dotted(config: Mapping[str, Any], above: str = "") -> dict[str, Any]:
    """Its values by their whole keys, less those that are `auto`, which leaves them to the recipe."""
    values: dict[str, Any] = {}
    for name, value in config.items():
        if isinstance(value, dict) and name not in ("aio", "comms_logger"):
            values |= dotted(value, f"{above}{name}.")
        elif value not in ("auto", None):
            values[above + name] = value
    return values


def passed_on(config: Mapping[str, Any]) -> dict[str, Any]:
    """What DeepSpeed gets, by dotted keys."""
    return {key: value for key, value in dotted(config).items() if key in (*SAME_RESULT, *OTHER_RESULT)}


def objections(config: Mapping[str, Any], decided: Mapping[str, Decided]) -> Iterator[str]:
    """A line for each key that cannot be obeyed. In `decided`, a section stands for its other keys."""
    for key, value in dotted(config).items():
        if key in _CHOICES and value not in _CHOICES[key]:
            yield f"`{key}` is {json.dumps(value)}, which is not one of {json.dumps(_CHOICES[key])}."
        elif key in (*SAME_RESULT, *OTHER_RESULT):
            continue
        elif rule := decided.get(key, decided.get(key.partition(".")[0])):
            if rule.allowed is not None and value not in rule.allowed:
                yield f"`{key}` is {json.dumps(value)}, but {rule.reason}."
        else:
            hint = suggest(key, [*SAME_RESULT, *OTHER_RESULT, *decided])
            near = hint.startswith("Did") and hint.count(".") == key.count(".")
            yield f"`{key}` is not a key that Sarto can pass to DeepSpeed.{f' {hint}' * near}"
