"""A base encoder: found on the login node, pinned, and copied into the store, so that jobs run offline."""

import hashlib
import json
import logging
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, model_serializer

from sarto.configs.atomic import write_atomically
from sarto.configs.errors import InputError, SartoError, placed, suggest
from sarto.configs.schema.recipe import Encoder, Recipe
from sarto.configs.schema.site import Site
from sarto.jobs.encoders.files.checks import check_model
from sarto.jobs.encoders.files.config import read_object
from sarto.jobs.encoders.files.own_code import check_code, user_trusts
from sarto.jobs.encoders.files.vocabulary import would_lose_case
from sarto.jobs.encoders.files.weights import weight_files
from sarto.jobs.encoders.loading import read_config, weight_bytes
from sarto.jobs.runtime.context import Context
from sarto.jobs.stages import script_outputs
from sarto.jobs.stages.graph import Found, Graph
from sarto.jobs.stages.kind import StageKind
from sarto.jobs.store.manifest import MANIFEST, Origin
from sarto.jobs.store.run import Run
from sarto.jobs.store.stage import Labels, Stage

log = logging.getLogger(__name__)

SMALL_FILES = ("*.json", "*.txt", "*.model", "*.codes")
_OWN_CODE = ("*.py", "*.spm", "*.tiktoken", "*.vocab")
"""With the files that only a tokenizer of a model's own would read."""
_WEIGHTS = ("model*.safetensors", "pytorch_model*.bin")
_TOKENIZERS = ("tokenizer.json", "vocab.txt", "vocab.json", "*.model")
_COUNTED_BY_CONTENT = 32 * 2**20


class Pin(BaseModel):
    model: str
    revision: str | None = None


class BaseSettings(BaseModel):
    origin: Pin
    folder: str | None = None
    asked: str | None = None
    """The revision as the recipe gave it."""
    cache: str | None = None
    trust_remote_code: bool = False

    @model_serializer(mode="wrap")
    def _as_given(self, dump: Callable[[Self], dict[str, object]]) -> dict[str, object]:
        return {name: value for name, value in dump(self).items() if name in self.model_fields_set}


class BaseKind(StageKind[BaseSettings]):
    name, settings, resource_class = "base", BaseSettings, None
    disk = (1, 0)

    def find(self, recipe: Recipe, site: Site, runs: Iterable[Run]) -> dict[str, Found]:
        earlier, found = [stage for run in runs for stage in run.of_kind(self.name)], {}
        for name, encoder in recipe.encoders.items():
            if encoder.base not in recipe.encoder_names():
                hint = suggest(encoder.base, recipe.encoders.keys() - {name})
                with placed(f"encoders.{name}.base", hint if hint.startswith("Did") else ""):
                    found[name] = self._find(encoder, site.model_cache, earlier)
        return found

    def _find(self, encoder: Encoder, cache: str | None, earlier: Sequence[Stage]) -> Found:
        """A hub model stays at the commit that a run of this workspace already uses."""
        trust = _trust(encoder.trust_remote_code)
        written = BaseSettings(
            origin=Pin(model=encoder.base.replace(":", "s/")), folder=encoder.base, **trust
        )
        if promised := script_outputs.find({"base": encoder.base}, written):
            return replace(promised, identity=[promised.identity, trust]) if trust else promised
        if Path(encoder.base).is_absolute():
            return _find_folder(Path(encoder.base), encoder.trust_remote_code)
        for stage in earlier:
            pinned = self.read(stage)
            same_model = not pinned.folder and pinned.origin.model == encoder.base
            if same_model and encoder.revision in (pinned.asked, pinned.origin.revision):
                # A run's saved recipe names the commit. Running it must not free the branch to move.
                as_first_asked = encoder.model_copy(update={"revision": pinned.asked})
                return _on_hub(as_first_asked, pinned.origin, stage.labels["bytes"], cache)
        return _find_on_hub(encoder, cache)

    def check(self, stage: Stage) -> Sequence[str]:
        """A hub model is checked once it is downloaded."""
        settings = self.read(stage)
        if not settings.folder:
            return ()
        with placed(f"encoders.{stage.labels['encoder']}.base"):
            return _check(Path(settings.folder), settings)

    def origin(self, stage: Stage) -> Origin:
        origin = self.read(stage).origin
        return Origin(model=origin.model, revision=origin.revision)

    def run(self, context: Context[BaseSettings]) -> None:
        settings, local = context.settings, context.settings.folder
        if local:
            folder = Path(local)
        else:
            folder = _fetch_unless_cached(settings.origin, settings.cache, settings.trust_remote_code)
            for warning in _check(folder, settings):
                log.warning("warning: %s", warning)
        for path in _model_files(folder, settings.trust_remote_code):
            (target := context.out / path.name).unlink(missing_ok=True)
            try:
                # The hub's cache never changes a file, so a link is safe. A user's folder may be overwritten.
                (shutil.copyfile if local else os.link)(path.resolve(), target)
            except OSError:
                shutil.copyfile(path, target)
        if would_lose_case(context.out):
            file = context.out / "tokenizer_config.json"  # It may be a link into the hub's cache.
            write_atomically(file, json.dumps(read_object(file) | {"do_lower_case": False}))


KIND = BaseKind()


def add(graph: Graph, name: str) -> Stage:
    found = graph.found[KIND.name][name]
    assert isinstance(found.settings, BaseSettings)
    labels = Labels(encoder=name, bytes=found.bytes)
    stage = KIND.stage(f"base/{name}", found.settings, found.identity, labels=labels)
    return graph.add(script_outputs.attach(graph, stage, found))


def _check(folder: Path, settings: BaseSettings) -> list[str]:
    _model_files(folder, settings.trust_remote_code)
    return check_model(folder, settings.folder or settings.origin.model, settings.trust_remote_code)


def _find_folder(folder: Path, trusted: bool) -> Found:
    weights = weight_bytes(read_config(folder))
    identity = {}
    for path in _model_files(folder, trusted):
        status = path.stat()
        small = status.st_size <= _COUNTED_BY_CONTENT
        identity[path.name] = (
            hashlib.sha256(path.read_bytes()).hexdigest() if small else [status.st_size, int(status.st_mtime)]
        )
    settings = BaseSettings(origin=Pin(model=folder.name), folder=str(folder), **_trust(trusted))
    return Found(identity, weights, settings)


def _find_on_hub(encoder: Encoder, cache: str | None) -> Found:
    """Only the configuration is downloaded, which shows the commit and what kind of model it is."""
    from huggingface_hub import hf_hub_download

    model = encoder.base
    with _explained(model):
        folder = Path(
            hf_hub_download(model, "config.json", revision=encoder.revision, cache_dir=cache)
        ).parent
    weights = weight_bytes(read_config(folder, model))
    check_code(folder, model, encoder.trust_remote_code)
    return _on_hub(encoder, Pin(model=model, revision=folder.name), weights, cache)


def _on_hub(encoder: Encoder, origin: Pin, weights: int, cache: str | None) -> Found:
    trust = _trust(encoder.trust_remote_code)
    settings = BaseSettings(origin=origin, asked=encoder.revision, cache=cache, **trust)
    return Found(origin.model_dump() | trust, weights, settings)


def _trust(trusted: bool) -> dict[str, Any]:
    """Stated only where it is given, so that other bases keep their keys and settings."""
    return {"trust_remote_code": True} if trusted else {}


def _beside_weights(trusted: bool) -> tuple[str, ...]:
    return SMALL_FILES + (_OWN_CODE if trusted else ())


def fetch(model: str, revision: str | None = None, cache: str | None = None, trusted: bool = False) -> Path:
    """The folder of a model on the hub, with one set of weights: safetensors where it has them."""
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils.tqdm import tqdm

    class TerminalBar(tqdm):
        """The hub's count of files would also be drawn into a log."""

        def __init__(self, *args: Any, disable: bool | None = None, **kwargs: Any) -> None:
            super().__init__(*args, disable=disable, **kwargs)

    others = _beside_weights(trusted or user_trusts())
    for weights in _WEIGHTS:
        with _explained(model):
            wanted: dict[str, Any] = {"allow_patterns": [*others, weights], "ignore_patterns": ["*/*"]}
            folder = Path(
                snapshot_download(model, revision=revision, cache_dir=cache, tqdm_class=TerminalBar, **wanted)
            )
        if any(folder.glob(weights)):
            break
    return folder


def _fetch_unless_cached(origin: Pin, cache: str | None, trusted: bool) -> Path:
    from huggingface_hub import try_to_load_from_cache

    config = try_to_load_from_cache(origin.model, "config.json", cache, origin.revision)
    try:
        return fetch(origin.model, origin.revision, cache, trusted)
    except SartoError:
        if isinstance(config, str) and not _lacking(Path(config).parent):
            return Path(config).parent
        raise


def _lacking(folder: Path) -> str | None:
    if not any(any(folder.glob(pattern)) for pattern in _WEIGHTS):
        return "weights (model.safetensors or pytorch_model.bin)"
    if not any(any(folder.glob(pattern)) for pattern in _TOKENIZERS):
        return f"tokenizer ({', '.join(_TOKENIZERS)})"
    return None


def _model_files(folder: Path, trusted: bool) -> list[Path]:
    if lacking := _lacking(folder):
        raise InputError(
            f"{folder} has no {lacking}. Save the model and its tokenizer with `save_pretrained`."
        )
    safetensors, pickles = _WEIGHTS
    weights = safetensors if weight_files(folder)[0].suffix == ".safetensors" else pickles
    found = (path for pattern in (*_beside_weights(trusted), weights) for path in folder.glob(pattern))
    return sorted(path for path in found if path.is_file() and path.name != MANIFEST)


@contextmanager
def _explained(model: str) -> Iterator[None]:
    from huggingface_hub import errors

    try:
        yield
    except errors.GatedRepoError:
        raise InputError(
            f"{model} is gated. Accept its terms on the hub, then log in here with `hf auth login`."
        ) from None
    except errors.RevisionNotFoundError:
        raise InputError(
            f"{model} has no such revision on the hub. Check the encoder's `revision`."
        ) from None
    except (errors.RepositoryNotFoundError, errors.RemoteEntryNotFoundError, errors.HFValidationError):
        raise InputError(
            f"'{model}' is neither a folder nor a model on the hub. If it is private, run `hf auth login`."
        ) from None
    except Exception as error:  # The hub's client lets its HTTP library's errors through.
        raise InputError(
            f"'{model}' could not be downloaded, and is not in the cache: {str(error).splitlines()[0]}\n"
            "Check the name and this machine's connection (HTTPS_PROXY, HF_HUB_OFFLINE), or fetch it "
            f"elsewhere with `hf download {model} --local-dir FOLDER` and give that folder as `base`."
        ) from None
