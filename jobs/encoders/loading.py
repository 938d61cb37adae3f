"""Hugging Face folders in and out. Importing this module does not import torch."""

from __future__ import annotations

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sarto.configs.errors import InputError

if TYPE_CHECKING:
    from transformers import PreTrainedModel

log = logging.getLogger(__name__)

FAMILIES = ("bert", "distilbert", "roberta", "xlm-roberta", "camembert")
"""The values of `model_type` that the packed forward pass is tested on."""

_BODY = ("embeddings.", "encoder.", "transformer.")


def read_config(folder: Path) -> dict[str, Any]:
    """An encoder's `config.json`, refusing a model that the packed forward pass would compute wrongly."""
    file = folder / "config.json"
    try:
        config: dict[str, Any] = json.loads(file.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"{file} cannot be read: {error}. Give a Hugging Face model's folder.") from error
    if config.get("model_type") not in FAMILIES:
        raise InputError(
            f"{file}: the model's type is {config.get('model_type')!r}. Use one of: {', '.join(FAMILIES)}."
        )
    if config.get("is_decoder") or config.get("position_embedding_type", "absolute") != "absolute":
        raise InputError(f"{file}: this is a decoder, or has relative positions. Use a plain encoder.")
    return config


def first_position(model_type: str, pad_token_id: int | None) -> int:
    """The row of the position table that a sequence starts at. RoBERTa's kin count on from the padding id."""
    if model_type in ("bert", "distilbert"):
        return 0
    return (1 if pad_token_id is None else pad_token_id) + 1


def length_limit(folder: Path) -> int:
    """The most tokens in one sequence, special tokens included."""
    config = read_config(folder)
    rows: int = config.get("max_position_embeddings", 512)
    return rows - first_position(config["model_type"], config.get("pad_token_id"))


def load_tokenizer(folder: Path) -> Any:
    from sarto.jobs.encoders.sentencepiece_bpe import open_tokenizer

    read_config(folder)
    _quieten()
    tokenizer = open_tokenizer(folder)
    # Without its files, a tokenizer loads all the same, and reads every word as unknown.
    if len(tokenizer) <= len(tokenizer.all_special_tokens):
        raise InputError(f"{folder} has no vocabulary. Save the model's tokenizer into that folder too.")
    return tokenizer


def load_noting_heads(folder: Path, auto_class: Any, **options: Any) -> tuple[Any, list[str]]:
    """`auto_class.from_pretrained` in fp32, whatever was stored, and the names of the weights that it drew.

    Transformers draws whatever it does not find, so seed torch first. That is right for a head or a pooler,
    and for nothing else.
    """
    import torch

    read_config(folder)
    _quieten()
    with _without_load_report():
        model, report = auto_class.from_pretrained(
            folder,
            local_files_only=True,
            dtype=torch.float32,
            output_loading_info=True,
            ignore_mismatched_sizes=True,
            **options,
        )
    drawn = sorted({*report["missing_keys"], *(name for name, *_ in report["mismatched_keys"])})
    if lacking := [n for n in drawn if n.removeprefix(f"{model.base_model_prefix}.").startswith(_BODY)]:
        raise InputError(
            f"{folder}: {len(lacking)} of the encoder's weights are missing or do not fit its config.json, "
            f"such as {lacking[0]}. Copy or download the model again."
        )
    return model, drawn


def load_model(folder: Path, auto_class: Any, **options: Any) -> Any:
    return load_noting_heads(folder, auto_class, **options)[0]


def load_masked_lm(folder: Path, **options: Any) -> PreTrainedModel:
    from transformers import AutoModelForMaskedLM

    model, drawn = load_noting_heads(folder, AutoModelForMaskedLM, **options)
    if drawn:
        log.warning("%s has no trained language-model head, so that starts from random weights.", folder)
    return model


def save_masked_lm(masked_lm: Any, source: Path, folder: Path) -> None:
    """`save_pretrained`, with any pooler of `source`: masked models drop it, but classifiers read it."""
    from transformers import AutoModel

    encoder, drawn = load_noting_heads(source, AutoModel)
    if hasattr(encoder, "pooler") and not drawn:
        masked_lm.base_model.pooler = encoder.pooler
    masked_lm.save_pretrained(folder)


def save_tokenizer(tokenizer: Any, folder: Path) -> None:
    """`save_pretrained`, less its notes on where and how the tokenizer was loaded."""
    tokenizer.save_pretrained(folder)
    file = folder / "tokenizer_config.json"
    config = json.loads(file.read_bytes())
    kept = {
        name: value
        for name, value in config.items()
        if name not in ("is_local", "local_files_only", "name_or_path") and not name.endswith("_file")
    }
    file.write_text(json.dumps(kept, indent=2, sort_keys=True) + "\n")


def _quieten() -> None:
    from transformers.utils.logging import disable_progress_bar

    disable_progress_bar()


@contextmanager
def _without_load_report() -> Iterator[None]:
    """It would warn of every new head and every unused one."""
    from transformers.utils.logging import get_verbosity, set_verbosity

    verbosity = get_verbosity()
    set_verbosity(logging.ERROR)
    try:
        yield
    finally:
        set_verbosity(verbosity)
