"""The metrics that a script's run ended with, as `status` and the report both show them."""

import re
import statistics
from collections.abc import Iterable, Mapping, Sequence
from typing import TypedDict

from sarto.configs.units import format_number

FINAL = "result.json"
"""In the stage's `record` folder."""
COUNTERS = ("step", "global_step", "epoch")
"""Figures that say when a report was made."""

_INCIDENTAL = re.compile(r"(runtime|per_second|flos|learning_rate|\blr|grad_norm|epoch)$")


class SeedSpread(TypedDict):
    mean: float | None
    """Null unless every seed has a finite value."""
    sd: float | None


def spread_over_seeds(seeds: Sequence[Mapping[str, float | None]]) -> dict[str, SeedSpread]:
    spreads = {}
    for name in dict.fromkeys(name for metrics in seeds for name in metrics):
        values = [value for metrics in seeds if (value := metrics.get(name)) is not None]
        whole = len(values) == len(seeds)
        sd = statistics.stdev(values) if whole and len(values) > 1 else None
        spreads[name] = SeedSpread(mean=statistics.mean(values) if whole else None, sd=sd)
    return spreads


def headline_metrics(names: Iterable[str]) -> list[str]:
    """Less the counters, and with speeds and the like last."""
    return sorted((name for name in names if name not in COUNTERS), key=lambda n: bool(_INCIDENTAL.search(n)))


def describe_metrics(
    metrics: Mapping[str, float | None], sds: Mapping[str, float | None] | None = None
) -> str:
    """The first few, such as `f1 0.812 ±0.01, loss 0.43`."""
    return ", ".join(
        f"{name} {'NaN' if (value := metrics[name]) is None else format_number(value, '.4g')}"
        + ("" if (sd := (sds or {}).get(name)) is None else f" ±{format_number(sd, '.2g')}")
        for name in headline_metrics(metrics)[:3]
    )
