"""The names and shapes of a model's weights, from the headers of its files."""

import pickle
import re
import zipfile
from collections import OrderedDict
from pathlib import Path
from typing import Any

from sarto.configs.errors import InputError
from sarto.jobs.encoders.families import family_of
from sarto.jobs.encoders.files.config import layer_count, read_object, refuse_pointer

Shapes = dict[str, tuple[int, ...]]

_TABLE = re.compile(r"(.*\.)?embeddings\.(?:word|tok)_embeddings\.weight")
_RESAVE = "Save the transformers model itself, not a wrapper around it, with `save_pretrained`."


def read_shapes(folder: Path) -> Shapes:
    shapes: Shapes = {}
    for file in weight_files(folder):
        if not file.is_file():
            raise InputError(f"{file} is missing. Copy or download the model again.")
        refuse_pointer(file)
        try:
            shapes |= _safetensors_shapes(file) if file.suffix == ".safetensors" else _pickled_shapes(file)
        except Exception as error:  # Neither safetensors nor pickle has one class for a damaged file.
            raise InputError(
                f"{file} is damaged or incomplete ({error}). Copy or download the model again."
            ) from None
    return shapes


def embedding_rows(folder: Path, shapes: Shapes, config: dict[str, Any]) -> int | None:
    rows = next((shape[0] for name, shape in shapes.items() if shape and _TABLE.fullmatch(name)), None)
    declared: int | None = config.get("vocab_size")
    if rows and declared and rows != declared:
        raise InputError(
            f"{folder} has {rows:,} embedding rows, but its config.json says `vocab_size` {declared:,}. "
            f"Set that to {rows}."
        )
    return rows or declared


def check_names(folder: Path, shapes: Shapes, config: dict[str, Any]) -> None:
    """Transformers takes the encoder's weights by their own names, or under their family's prefix."""
    family, layers = family_of(config["model_type"]), layer_count(config) or 1
    if family.stored_as:
        prefix, stack = family.stored_as
        last = f"{stack}.{layers - 1}."
        if any(name.startswith((last, f"{prefix}.{last}")) for name in shapes):
            return
        if not (strays := [name for name in shapes if f".{last}" in name]):
            raise InputError(
                f"{folder} has no weights named {prefix}.{last}*, which its config.json needs. It has "
                f"names like {max(shapes, default='none')}. Check `model_type` and the number of layers."
            )
    else:  # Its prefix is not known here, but no family has two, or one that a wrapper adds.
        tables = filter(None, map(_TABLE.fullmatch, shapes))
        strays = [table[0] for table in tables if re.match(r"module\.|_orig_mod\.|.+\..+\.", table[1] or "")]
    if strays:
        raise InputError(
            f"{folder} has its weights under unexpected names, such as {strays[0]}, so a model of type "
            f"{config['model_type']!r} would not find them. {_RESAVE}"
        )


def weight_files(folder: Path) -> list[Path]:
    """Those that transformers would read."""
    for name in ("model.safetensors", "pytorch_model.bin"):
        if (folder / name).is_file():
            return [folder / name]
        if shards := read_object(folder / f"{name}.index.json").get("weight_map"):
            return [folder / shard for shard in sorted(set(shards.values()))]
    raise InputError(
        f"{folder} has no model.safetensors or pytorch_model.bin, and no index of shards. Rename its weights."
    )


def _safetensors_shapes(file: Path) -> Shapes:
    from safetensors import safe_open

    with safe_open(file, "numpy") as opened:
        names = opened.keys()
        return {name: tuple(opened.get_slice(name).get_shape()) for name in names}


def _pickled_shapes(file: Path) -> Shapes:
    with file.open("rb") as opened:
        if opened.peek(2).startswith(b"PK"):
            archive = zipfile.ZipFile(opened)
            member = next(name for name in archive.namelist() if name.endswith("/data.pkl"))
            state = _ShapeReader(archive.open(member)).load()
        else:  # Before torch 1.6, three pickles about the format came first.
            *_, state = (_ShapeReader(opened).load() for _ in range(4))
    return _flat_shapes(state)


def _flat_shapes(state: dict[Any, Any], prefix: str = "") -> Shapes:
    """A training checkpoint has its weights a level down, as under `state_dict`."""
    shapes: Shapes = {}
    for name, value in state.items():
        if isinstance(value, dict):
            shapes |= _flat_shapes(value, f"{prefix}{name}.")
        else:
            shapes[f"{prefix}{name}"] = getattr(value, "shape", ())
    return shapes


class _ShapeReader(pickle.Unpickler):
    """Imports and runs nothing that the file names."""

    def find_class(self, module: str, name: str) -> Any:
        return OrderedDict if name == "OrderedDict" else _StandIn

    def persistent_load(self, _storage: Any) -> None:
        return None


class _StandIn:
    """Torch rebuilds a tensor from its storage, offset and shape."""

    def __init__(self, *arguments: Any) -> None:
        self.shape = arguments[2] if arguments[2:] and isinstance(arguments[2], tuple) else ()
