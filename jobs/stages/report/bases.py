"""Which row of a task's tables has the encoder that another row's encoder was adapted from."""

from collections.abc import Iterator, Sequence

from sarto.configs.schema.pretrain import split_step
from sarto.configs.schema.recipe import Recipe
from sarto.configs.schema.script_output import script_output
from sarto.jobs.tasks.records import BaseResult, ModelResult

_OF_EXECUTION = {"precision", "micro_batch_tokens"}


def base_of(model: ModelResult, models: Sequence[ModelResult], recipe: Recipe) -> BaseResult | None:
    """The fairest comparison has the same kind of model, the fewest other settings, and the nearest base."""
    own = model.get("encoder")
    lineage = list(_lineage(_original(own, recipe), recipe)) if own else []
    if not lineage:
        return None
    found = []
    for other in models:
        encoder = other.get("encoder")
        if encoder and _original(encoder, recipe) in lineage and _form(other) == _form(model):
            keys = sorted({*model["settings"], *other["settings"]} - _OF_EXECUTION)
            differing = [key for key in keys if model["settings"].get(key) != other["settings"].get(key)]
            rank = len(differing), lineage.index(_original(encoder, recipe)), other["group"] != model["group"]
            found.append((rank, BaseResult(encoder=encoder, model=other["name"], other_settings=differing)))
    if not found:
        return BaseResult(encoder=lineage[0], model=None, other_settings=[])
    return min(found, key=lambda pair: pair[0])[1]


def _form(model: ModelResult) -> tuple[str, bool]:
    return model["model"], model["name"].endswith(" (average)")


def _lineage(name: str, recipe: Recipe) -> Iterator[str]:
    """The encoders that this one comes from, nearest first."""
    if parent := _parent(name, recipe):
        yield (parent := _original(parent, recipe))
        yield from _lineage(parent, recipe)


def _parent(name: str, recipe: Recipe) -> str | None:
    encoder = recipe.encoders[split_step(name)[0]]
    if encoder.base in recipe.encoder_names():
        return encoder.base
    if _is_adapted(name, recipe) and (twin := _plain_twin(name, recipe)):
        return twin
    output = script_output(encoder.base)
    read = (
        {one.encoder for one in recipe.scripts[output.script].inputs.values()} - {None} if output else set()
    )
    return read.pop() if len(read) == 1 else None


def _original(name: str, recipe: Recipe) -> str:
    """One name for all the names of the same weights."""
    if _is_adapted(name, recipe):
        return name
    base = recipe.encoders[name].base
    return _original(base, recipe) if base in recipe.encoder_names() else _plain_twin(name, recipe) or name


def _plain_twin(name: str, recipe: Recipe) -> str | None:
    """The first encoder that takes the same folder or hub model as it is."""
    own = recipe.encoders[split_step(name)[0]]
    alike = (key for key, e in recipe.encoders.items() if (e.base, e.revision) == (own.base, own.revision))
    return next((key for key in alike if not _is_adapted(key, recipe)), None)


def _is_adapted(name: str, recipe: Recipe) -> bool:
    encoder = recipe.encoders[split_step(name)[0]]
    return any((encoder.scratch, encoder.trim, encoder.vocab, encoder.pretrain))
