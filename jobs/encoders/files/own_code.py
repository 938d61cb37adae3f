"""Models that bring Python code of their own. Nothing in a model's folder can give leave to run it."""

import os
from pathlib import Path

from sarto.configs.errors import InputError
from sarto.jobs.encoders.files.config import read_object
from sarto.jobs.encoders.files.model_types import obstacle

_USER_TRUSTS = "SARTO_TRUST_REMOTE_CODE"
_TRUSTED_STORE = "SARTO_TRUSTED_STORE"


def trust_store(store: Path) -> None:
    """For a job and its children. Code gets into a store only with an encoder's `trust_remote_code`."""
    os.environ[_TRUSTED_STORE] = str(store.resolve())


def user_trusts() -> bool:
    return os.environ.get(_USER_TRUSTS) == "1"


def own_classes(folder: Path) -> list[str]:
    """Each is `module.Class`, or `repository--module.Class`."""
    found = []
    for name in ("config.json", "tokenizer_config.json"):
        table = read_object(folder / name).get("auto_map") or {}
        for entry in table.values() if isinstance(table, dict) else table:
            found += entry if isinstance(entry, list) else [entry]
    return [entry for entry in found if entry]


def runs_own_code(folder: Path) -> bool:
    """What to give transformers as `trust_remote_code`. Raises for code that is not trusted."""
    if not (any(folder.glob("*.py")) and own_classes(folder)):
        return False
    store = os.environ.get(_TRUSTED_STORE)
    if not (user_trusts() or (store and folder.resolve().is_relative_to(store))):
        raise InputError(
            f"{folder} has Python code of its own. Read it, and if you trust it, set {_USER_TRUSTS}=1."
        )
    return True


def check_code(folder: Path, name: str, trusted: bool) -> list[str]:
    """Whether a base can run with its recipe's `trust_remote_code`. Returns warnings."""
    classes = own_classes(folder)
    if trusted and (foreign := [entry for entry in classes if "--" in entry]):
        repository = foreign[0].partition("--")[0]
        raise InputError(
            f"{name} takes its code from {repository}, which an offline job cannot reach. Put the model and "
            f"that repository's .py files in one folder, and remove '{repository}--' from its `auto_map`."
        )
    if trusted or not classes:
        return []
    advice = "Read that code, and if you trust it, set the encoder's `trust_remote_code: true`."
    if obstacle(read_object(folder / "config.json")):
        raise InputError(f"{name} runs only with Python code of its own. {advice}")
    return [f"{name} has Python code of its own, and transformers' class is used instead. {advice}"]
