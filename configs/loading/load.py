"""Recipes and sites from their files or presets, with overrides applied and everything checked."""

import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from sarto.configs.errors import InputError, suggest
from sarto.configs.loading import references
from sarto.configs.loading.document import VARY, Document, python_document, read_document
from sarto.configs.loading.validation import Fault, refuse, validate
from sarto.configs.loading.variants import load_varied, read_back, variants_of
from sarto.configs.schema.pretrain import split_step
from sarto.configs.schema.recipe import Recipe
from sarto.configs.schema.site import Site
from sarto.configs.schema.values import FOR_LOADING, PRESETS, Text, locate

SITE_PREFIX = "site."


def presets() -> dict[str, Path]:
    return {path.stem: path for path in sorted(PRESETS.glob("*.yaml"))}


def sites_folder() -> Path:
    """Where a user's named sites are. `default.yaml` is used when none is asked for."""
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "sarto" / "sites"


def load_recipe(recipe: str | os.PathLike[str] | Mapping[str, Any], overrides: Sequence[str] = ()) -> Recipe:
    """Load a dictionary, a file, else a preset. Overrides that start with `site.` are left to `load_site`."""
    if isinstance(recipe, Mapping):
        document, stem = python_document(recipe, Path.cwd(), "the dictionary"), ""
    else:
        document, stem = _read_recipe(recipe), Path(recipe).stem
    for assignment in overrides:
        if not assignment.startswith(SITE_PREFIX):
            document.override(assignment)
    document.values.setdefault("name", re.sub(r"[^A-Za-z0-9_-]+", "-", stem).strip("-_")[:64] or "run")
    return load_varied(document, _checked)


def _read_recipe(recipe: str | os.PathLike[str]) -> Document:
    path = Path(recipe)
    if path.exists() and not path.is_dir():
        return read_document(path, path.absolute().parent, str(path))
    if preset := presets().get(str(recipe)):
        return read_document(preset, Path.cwd(), f"preset {recipe}")
    nearby = [*presets(), *(str(other) for other in path.parent.glob("*.y*ml"))]
    raise InputError(f"{recipe} is neither a recipe file nor a preset. {suggest(str(recipe), nearby)}")


def _checked(document: Document) -> Recipe:
    refuse(document, _locate_base_folders(document))
    loaded = validate(document, Recipe)
    refuse(document, references.dangling_names(loaded))
    refuse(document, [*references.conflicts(loaded), *references.missing_files(loaded)])
    return loaded


def load_site(site: str | os.PathLike[str] | None = None, overrides: Sequence[str] = ()) -> Site:
    """Load the site asked for, else `SARTO_SITE`, else the user's default site, else `local`."""
    name = str(site or os.environ.get("SARTO_SITE") or "")
    named = {path.stem: path for path in sites_folder().glob("*.yaml")}
    if not name and "default" not in named and shutil.which("sbatch") and "SLURMD_NODENAME" not in os.environ:
        advice = (
            "Pass `--site site.yaml`" if Path("site.yaml").is_file() else "Draft one with `sarto init site`"
        )
        raise InputError(
            f"This is a cluster's login node, and no site is set. {advice}, or "
            "pass `--site local` if you do mean to compute on this machine."
        )
    if name == "local" or (not name and "default" not in named):
        document = Document("site local", {"backend": "local"})
    elif path := Path(name) if Path(name).is_file() else named.get(name or "default"):
        document = read_document(path, path.absolute().parent, str(path))
    else:
        nearby = ["local", *named, *(str(other) for other in Path(name).parent.glob("*.y*ml"))]
        raise InputError(f"{name} is neither a site file nor a site's name. {suggest(name, nearby)}")
    for assignment in overrides:
        if assignment.startswith(SITE_PREFIX):
            document.override(assignment, SITE_PREFIX)
    return validate(document, Site)


def dump_recipe(recipe: Recipe) -> str:
    """Every setting, as a file that loads to the same recipe from any folder."""
    values = _as_written(recipe)
    if recipe.vary:
        values[VARY] = read_back(recipe.vary, list(map(_as_written, variants_of(recipe))))
    return yaml.dump(values, Dumper=_Dumper, sort_keys=False, allow_unicode=True)


def _as_written(recipe: Recipe) -> dict[str, Any]:
    return recipe.model_dump(mode="json", context=FOR_LOADING)


class _Dumper(yaml.SafeDumper):
    """Also quotes text such as `1e5`, which is a number to our loader but not to YAML 1.1."""


_Dumper.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"^-?[0-9.]+[eE][-+]?[0-9]+$"), None)


def _locate_base_folders(document: Document) -> Iterator[Fault]:
    """Make absolute each `base` that means a folder, while it is still known where it was written."""
    encoders = document.values.get("encoders")
    if not isinstance(encoders, dict):
        return
    for name, encoder in encoders.items():
        base = encoder.get("base") if isinstance(encoder, dict) else None
        if not isinstance(base, Text) or split_step(base)[0] in encoders:
            continue
        try:
            folder = locate(base)
        except ValueError as error:
            yield ("encoders", name, "base"), f"{error}."
            continue
        if Path(folder).is_dir() or not re.fullmatch(r"\w[\w.-]*(/[\w.-]+)?", base):
            encoder["base"] = folder
