"""Built-in stages that read what a script wrote. Their files are found and checked in their job."""

import glob
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from sarto.configs.errors import InputError
from sarto.configs.schema.script_output import script_output
from sarto.jobs.stages.graph import Found, Graph
from sarto.jobs.store.fingerprint import check_unchanged, fingerprint
from sarto.jobs.store.stage import Labels, Stage, digest_of

OUTPUT = "output"
"""The folder of a script's entry that holds what the program wrote, and nothing of Sarto's."""
UNKNOWN_TEXT_BYTES = 64_000_000
"""What text that does not exist yet is taken to weigh, so that its jobs get several cores."""

_ROLE = "script."


@dataclass(frozen=True)
class Promised(Found):
    """What can be known of files that a script has yet to write, and of the user's own beside them."""

    outputs: dict[str, str] = field(default_factory=dict)
    """The locations that scripts write, by role."""
    files: dict[str, str] = field(default_factory=dict)
    """The other locations, with their fingerprints."""


def find(
    locations: Mapping[str, str | Sequence[str]], settings: BaseModel | None = None, guess: int = 0
) -> Promised | None:
    """None where no script writes any of them. `guess` is in bytes."""
    places = {
        f"{_ROLE}{place}.{number}": location
        for place, listed in locations.items()
        for number, location in enumerate([listed] if isinstance(listed, str) else listed)
    }
    paths = {role: output.path for role, location in places.items() if (output := script_output(location))}
    if not paths:
        return None
    own = {location: fingerprint(location) for role, location in places.items() if role not in paths}
    identity = {role: paths[role] if role in paths else own[at].digest for role, at in places.items()}
    size = guess + sum(mark.bytes for mark in own.values())
    files = {location: mark.digest for location, mark in own.items()}
    return Promised(identity, size, settings, outputs={role: places[role] for role in paths}, files=files)


def attach(graph: Graph, stage: Stage, found: Found) -> Stage:
    """The stage, with the scripts that write its files among its inputs."""
    from sarto.jobs.stages.script import add_output  # Scripts read built-in stages in turn.

    if not isinstance(found, Promised):
        return stage
    inputs, reads, awaited = dict(stage.inputs), dict(stage.reads), {}
    for role, location in found.outputs.items():
        output = script_output(location)
        assert output
        [writer], path = add_output(graph, *output)
        inputs[role], reads[role], awaited[location] = writer.name, writer.entry, [role, path]
    labels = stage.labels | Labels(awaited=awaited, files=found.files)
    return replace(stage, key=digest_of([stage.key, reads]), inputs=inputs, reads=reads, labels=labels)


def awaits_scripts(stage: Stage) -> bool:
    return any(role.startswith(_ROLE) for role in stage.reads)


def resolve(stage: Stage, inputs: Mapping[str, Path]) -> Stage:
    """The stage, with real paths in its settings."""
    check_unchanged(stage.labels["files"])
    paths = {
        location: str(written(inputs[role] / OUTPUT, path, stage.inputs[role]))
        for location, (role, path) in stage.labels["awaited"].items()
    }

    def located(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: located(inner) for key, inner in value.items()}
        return list(map(located, value)) if isinstance(value, list) else paths.get(value, value)

    return replace(stage, settings=located(stage.settings))


def written(folder: Path, path: str, writer: str) -> Path:
    """A path or glob within a stage's output, which must match something."""
    if not (folder / path).exists() and not glob.glob(path, root_dir=folder, recursive=True):  # noqa: PTH207
        names = sorted(file.relative_to(folder).as_posix() for file in folder.rglob("*") if file.is_file())
        listed = ", ".join(names[:12]) + f" and {len(names) - 12} more" * (len(names) > 12) or "nothing"
        raise InputError(f"{writer} did not write {path}. It wrote {listed}. Change `path`, or the script.")
    return folder / path
