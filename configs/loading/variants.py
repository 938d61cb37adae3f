"""A recipe's `vary`: the recipe once for every combination of the values that it lists."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from itertools import permutations, product
from typing import Any

from pydantic import ValidationError

from sarto.configs.errors import InputError
from sarto.configs.loading.document import VARY, Document, Key
from sarto.configs.loading.validation import Fault, refuse
from sarto.configs.schema.recipe import Recipe

MAX_VARIANTS = 256

Vary = Mapping[str, Sequence[Any]]


def combinations(vary: Vary) -> list[dict[str, Any]]:
    """Each variant's values, from the first. The last key changes fastest."""
    return [dict(zip(vary, values, strict=True)) for values in product(*vary.values())]


def variants_of(recipe: Recipe) -> list[Recipe]:
    """A loaded recipe is its own first variant, and its `vary` holds values that need no more resolving."""
    document = Document(VARY, recipe.model_dump(mode="json", exclude={VARY}))
    return [Recipe.model_validate(variant.values) for variant in _documents(document, recipe.vary)]


def load_varied(document: Document, load: Callable[[Document], Recipe]) -> Recipe:
    """Every variant is loaded and checked as a recipe of its own."""
    vary = document.values.pop(VARY, None)
    if vary in (None, {}):
        return load(document)
    refuse(document, _faults(vary))
    variants: list[Recipe] = []
    for variant in _documents(document, vary):
        try:
            variants.append(load(variant))
        except InputError as error:
            raise InputError(f"{error}\nThis is in variant {len(variants) + 1}.") from None
    dumps = [variant.model_dump(mode="json") for variant in variants]
    loaded = {_loaded_key(key, dumps): values for key, values in vary.items()}
    if len(loaded) == len(vary):
        resolved = read_back(loaded, dumps)
        refuse(document, _repeats(resolved))
        recipe = variants[0].model_copy(update={VARY: {key: tuple(resolved[key]) for key in resolved}})
        # A setting that is filled in from another would keep the first variant's value.
        with suppress(ValidationError):
            if [variant.model_dump(mode="json") for variant in variants_of(recipe)] == dumps:
                return recipe
    raise InputError(
        f"{document.place((VARY,))}: vary: a key here cannot vary on its own. Vary the section that holds it."
    )


def read_back(vary: Vary, dumps: Sequence[Mapping[str, Any]]) -> dict[str, list[Any]]:
    """`vary`, with each value as it stands in the dump of a variant that has it."""
    found: dict[str, dict[int, Any]] = {key: {} for key in vary}
    for positions, dump in zip(_positions(vary), dumps, strict=True):
        for key, position in positions.items():
            found[key].setdefault(position, _value_at(key, dump))
    return {key: list(values.values()) for key, values in found.items()}


def _loaded_key(key: str, dumps: Sequence[Mapping[str, Any]]) -> str:
    """`tasks.t.train` for `tasks.t.train.config`: a data set or a script's output is loaded as one value."""
    above = (key[:end] for end, sign in enumerate(key) if sign == ".")
    return next((up for up in above if any(isinstance(_value_at(up, d), str | list) for d in dumps)), key)


def _value_at(key: str, value: Any) -> Any:
    for part in key.split("."):
        value = value.get(part) if isinstance(value, Mapping) else None
    return value


def _positions(vary: Vary) -> list[dict[str, int]]:
    return combinations({key: range(len(values)) for key, values in vary.items()})


def _documents(document: Document, vary: Vary) -> Iterator[Document]:
    for positions in _positions(vary):
        variant = deepcopy(document)
        for dotted, position in positions.items():
            key, place = tuple(dotted.split(".")), document.place((VARY, dotted, position))
            variant.forget_places(key, place)
            variant.put(key, deepcopy(vary[dotted][position]), place)
            if len(vary[dotted]) > 1 and key in variant.removed:
                variant.removed.remove(key)  # The other values show whether there is such a key.
        yield variant


def _faults(vary: object) -> Iterator[Fault]:
    if not isinstance(vary, dict):
        yield (VARY,), "expected keys and their values, such as {finetune.main.lr: [2e-5, 5e-5]}."
        return
    for dotted, values in vary.items():
        at: Key = (VARY, dotted)
        if dotted.split(".")[0] in ("name", "site", VARY) or not all(dotted.split(".")):
            yield at, "this cannot vary. Name a setting of the recipe, such as finetune.main.lr."
        elif isinstance(values, dict):
            yield at, "write the whole key with dots, and then a list: `finetune.main.lr: [2e-5, 5e-5]`."
        elif not isinstance(values, list) or not values:
            yield at, "give a list of values in brackets, such as [2e-5, 5e-5]."
    for outer, inner in permutations(vary, 2):
        if inner.startswith(f"{outer}."):
            yield (VARY, inner), f"this lies inside {outer}, which also varies. Keep one."
    count = math.prod(len(values) for values in vary.values() if isinstance(values, list))
    if count > MAX_VARIANTS:
        yield (VARY,), f"{count:,} combinations are too many. Keep to {MAX_VARIANTS}, or use a `search`."


def _repeats(vary: Vary) -> Iterator[Fault]:
    for dotted, values in vary.items():
        for position, value in enumerate(values):
            if value in values[:position]:
                yield (VARY, dotted, position), "this value is listed twice. Keep one."
