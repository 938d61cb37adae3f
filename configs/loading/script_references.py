"""Checks between a recipe's scripts and its other parts."""

from collections.abc import Iterator, Mapping
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

from sarto.configs.errors import suggest
from sarto.configs.loading.document import Key
from sarto.configs.loading.validation import Fault
from sarto.configs.schema.pretrain import split_step
from sarto.configs.schema.recipe import Recipe
from sarto.configs.schema.script_output import ScriptOutput, script_output

_SECTIONS = {"encoder": "encoders", "script": "scripts", "corpus": "corpora", "task": "tasks"}
_NAMING_KEYS = _SECTIONS | {"base": "encoders", "exclude_tasks": "tasks"}


def dangling_names(recipe: Recipe) -> Iterator[Fault]:
    for name, script in recipe.scripts.items():
        for role, read in script.inputs.items():
            if read.source:
                yield from _known(recipe, ("scripts", name, "inputs", role), *read.source)
        if repeated := [seed for seed in script.seeds if script.seeds.count(seed) > 1]:
            yield ("scripts", name, "seeds"), f"{repeated[0]} is listed twice. Keep one."
    for key, output in _outputs(recipe):
        yield from _known(recipe, key, "script", output.script)


def conflicts(recipe: Recipe) -> Iterator[Fault]:
    """For a recipe whose names all exist."""
    yield from _cycle(recipe)
    read_by_scripts = [
        (("scripts", name, "inputs", role), ScriptOutput(read.script, read.path))
        for name, script in recipe.scripts.items()
        for role, read in script.inputs.items()
        if read.script and read.path
    ]
    for key, output in (*_outputs(recipe), *read_by_scripts):
        folders = [f"seed{seed}" for seed in recipe.scripts[output.script].seeds]
        if len(folders) > 1 and output.path.split("/")[0] not in folders:
            example = Path(folders[0], output.path)
            yield key, f"'{output.script}' has an output for each seed. Name one, as in `path: {example}`."
    for name, encoder in recipe.encoders.items():
        if encoder.revision and script_output(encoder.base):
            yield ("encoders", name, "revision"), "a script's output has no revisions. Remove this."


def own_paths(recipe: Recipe) -> Iterator[tuple[Key, str]]:
    """The user's files and folders that scripts name."""
    for name, script in recipe.scripts.items():
        yield ("scripts", name, "folder"), script.folder
        for role, read in script.inputs.items():
            if not read.source:
                yield ("scripts", name, "inputs", role), read.path
        yield from ((("scripts", name, "code"), path) for path in script.code if not set(path) & set("*?["))


def _known(recipe: Recipe, key: Key, what: str, name: str) -> Iterator[Fault]:
    defined = recipe.encoder_names() if what == "encoder" else getattr(recipe, _SECTIONS[what])
    if name not in defined:
        yield key, f"there is no {what} '{name}'. {suggest(name, defined)}"


def _texts(value: object, key: Key) -> Iterator[tuple[Key, str]]:
    if isinstance(value, str):
        yield key, value
    elif isinstance(value, Mapping):
        yield from (text for name, inner in value.items() for text in _texts(inner, (*key, name)))
    elif isinstance(value, list | tuple):
        yield from (text for inner in value for text in _texts(inner, key))


def _outputs(recipe: Recipe) -> Iterator[tuple[Key, ScriptOutput]]:
    for key, text in _texts(recipe.model_dump(include={"corpora", "tasks", "encoders"}), ()):
        if output := script_output(text):
            yield key, output


def _cycle(recipe: Recipe) -> Iterator[Fault]:
    needs: dict[Key, list[Key]] = {}
    for key, output in _outputs(recipe):
        needs.setdefault(key[:2], []).append(("scripts", output.script))
    for key, text in _texts(recipe.model_dump(include=set(_SECTIONS.values())), ()):
        if key[-1] in _NAMING_KEYS and (key[0] != "scripts" or key[2] == "inputs"):
            needs.setdefault(key[:2], []).append((_NAMING_KEYS[key[-1]], split_step(text)[0]))
    try:
        TopologicalSorter(needs).prepare()
    except CycleError as error:
        cycle = error.args[1][::-1]
        if scripts := [key for key in cycle if key[0] == "scripts"]:
            yield scripts[0], f"a cycle: {' -> '.join(map('.'.join, cycle))}. Each of them needs the next."
