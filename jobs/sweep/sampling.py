"""A sweep's next trial, as a function of its seed and its ledger. No sampler has state to lose.

Tune's own random search repeats settings, and its draws depend on numpy's version.
"""

import itertools
import math
import random
from collections.abc import Iterator, Sequence
from typing import Any

from sarto.configs.schema.search import Range
from sarto.jobs.sweep.experiment import Experiment
from sarto.jobs.sweep.ledger import Entry, Mode

Point = dict[str, Any]

_ENCODER = "encoder.N"
_RANDOM_TRIALS_BEFORE_OPTUNA = 8


def draw(experiment: Experiment, entries: Sequence[Entry]) -> Entry:
    """A setting that is not among `entries`, of which there must be fewer than the experiment's size."""
    search, number = experiment.search, len(entries) + 1
    space = {**search.space, _ENCODER: Range(choice=tuple(range(experiment.encoders)) or (None,))}
    generator = random.Random(f"{experiment.seed} {number}")
    candidates = _grid(space) if search.method == "grid" else _random(space, generator)
    if search.method == "optuna" and number > _RANDOM_TRIALS_BEFORE_OPTUNA:
        # Where Optuna asks for a setting that was tried, a random one stands in.
        asked = _ask_optuna(space, entries, experiment.mode, generator.getrandbits(32))
        candidates = itertools.chain([asked], candidates)
    tried = [_point(entry) for entry in entries]
    point = next(candidate for candidate in candidates if candidate not in tried)
    return Entry(number, {name: point[name] for name in search.space}, point[_ENCODER])


def _point(entry: Entry) -> Point:
    return {**entry.settings, _ENCODER: entry.encoder}


def _grid(space: dict[str, Range]) -> Iterator[Point]:
    for values in itertools.product(*(values.choice or () for values in space.values())):
        yield dict(zip(space, values, strict=True))


def _random(space: dict[str, Range], generator: random.Random) -> Iterator[Point]:
    while True:
        yield {name: _value(values, generator.random()) for name, values in space.items()}


def _value(values: Range, position: float) -> Any:
    """From a position in [0, 1), which is the one draw that Python keeps the same across versions."""
    if values.choice:
        return values.choice[int(position * len(values.choice))]
    low, high = values.bounds
    whole = isinstance(low, int)
    end = high + 1 if whole else high
    value = low * (end / low) ** position if values.loguniform else low + (end - low) * position
    return min(math.floor(value) if whole else value, high)


def _ask_optuna(space: dict[str, Range], entries: Sequence[Entry], mode: Mode, seed: int) -> Point:
    import optuna
    from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
    from ray.tune.search.optuna import OptunaSearch

    distributions: dict[str, Any] = {}
    for name, values in space.items():
        if values.choice:
            distributions[name] = CategoricalDistribution(values.choice)
        else:
            kind = IntDistribution if isinstance(values.bounds[0], int) else FloatDistribution
            distributions[name] = kind(*values.bounds, log=bool(values.loguniform))
    running = [_point(entry) for entry in entries if entry.state == "running"]
    # The constant liar steers clear of settings that are still running.
    sampler = optuna.samplers.TPESampler(n_startup_trials=1, constant_liar=True, seed=seed)
    searcher: Any = OptunaSearch(distributions, "score", mode, points_to_evaluate=running, sampler=sampler)
    for entry in entries:
        if entry.state != "running":
            # A failure counts as pruned before its first epoch, the worst rank. TPE would ignore an error.
            scores = [] if entry.state in ("failed", "lost") else [point["score"] for point in entry.curve]
            pruned = entry.state != "finished"
            searcher.add_evaluated_point(_point(entry), entry.score, False, pruned, scores)
    # It first hands the running settings back, and from then on knows that they run.
    asked: list[Point] = [searcher.suggest(str(number)) for number in range(len(running) + 1)]
    return asked[-1]
