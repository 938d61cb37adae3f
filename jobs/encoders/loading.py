"""Hugging Face folders in and out. Importing this module does not import torch."""

import json
import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from sarto.configs.errors import InputError
from sarto.jobs.encoders.families import FAMILIES, first_position

if TYPE_CHECKING:
    from sarto.jobs.encoders.encoder import EncoderModel

log = logging.getLogger(__name__)

Head = Literal["none", "masked", "text", "token"]
_AUTO_CLASSES = {
    "none": "AutoModel",
    "masked": "AutoModelForMaskedLM",
    "text": "AutoModelForSequenceClassification",
    "token": "AutoModelForTokenClassification",
}


def read_config(folder: Path, name: str | None = None) -> dict[str, Any]:
    """An encoder's `config.json`, refusing a model that Sarto cannot train. Errors call it by `name`."""
    name = name or str(folder)
    try:
        config: dict[str, Any] = dict(json.loads((folder / "config.json").read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise InputError(
            f"{name} is not a Hugging Face model: its config.json cannot be read ({error})."
        ) from None
    if (family := config.get("model_type")) not in FAMILIES:
        raise InputError(f"{name} is a model of type {family!r}. Sarto can train: {', '.join(FAMILIES)}.")
    if config.get("is_decoder") or config.get("position_embedding_type", "absolute") != "absolute":
        raise InputError(f"{name} is a decoder, or has relative positions. Use a plain encoder.")
    return config


def weight_bytes(config: dict[str, Any]) -> int:
    """About what a model takes in fp32."""
    width = config.get("hidden_size") or config.get("dim", 768)
    layers = config.get("num_hidden_layers") or config.get("n_layers", 12)
    return 4 * width * (config.get("vocab_size", 30522) + 12 * layers * width)


def length_limit(folder: Path) -> int:
    """The most tokens in one sequence, special tokens included."""
    config = read_config(folder)
    rows: int = config.get("max_position_embeddings", 512)
    return rows - first_position(config["model_type"], config.get("pad_token_id"))


def load_tokenizer(folder: Path) -> Any:
    from sarto.jobs.encoders.sentencepiece_bpe import open_tokenizer

    read_config(folder)
    tokenizer = open_tokenizer(folder)
    # Without its files, a tokenizer loads all the same, and reads every word as unknown.
    if len(tokenizer) <= len(tokenizer.all_special_tokens):
        raise InputError(f"{folder} has no vocabulary. Save the model's tokenizer into that folder too.")
    return tokenizer


def load_encoder(folder: Path, head: Head, **options: Any) -> "EncoderModel":
    """The model in fp32, whatever was stored. `options` go to `from_pretrained`.

    Transformers draws whatever it does not find, so seed torch first. That is right for a head or a pooler,
    and for nothing else.
    """
    import transformers

    from sarto.jobs.encoders.packed.encoder import PackedEncoder
    from sarto.jobs.encoders.stock import StockEncoder

    family = FAMILIES[read_config(folder)["model_type"]]
    options |= {"local_files_only": True, "output_loading_info": True, "ignore_mismatched_sizes": True}
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.disable_progress_bar()
    transformers.logging.set_verbosity_error()  # It would warn of every new head and every unused one.
    try:
        auto_class = getattr(transformers, _AUTO_CLASSES[head])
        model, report = auto_class.from_pretrained(folder, dtype="float32", **options)
    finally:
        transformers.logging.set_verbosity(verbosity)
    drawn = sorted({*report["missing_keys"], *(name for name, *_ in report["mismatched_keys"])})
    body = {name for name in model.base_model.state_dict() if not name.startswith("pooler.")}
    if lacking := [name for name in drawn if name.removeprefix(f"{model.base_model_prefix}.") in body]:
        raise InputError(
            f"{folder}: {len(lacking)} of the encoder's weights are missing or do not fit its config.json, "
            f"such as {lacking[0]}. Copy or download the model again."
        )
    if family.packed:
        return PackedEncoder(model, family, folder, drawn, family.packed)
    return StockEncoder(model, family, folder, drawn)


def load_masked_lm(folder: Path) -> "EncoderModel":
    encoder = load_encoder(folder, "masked")
    if encoder.drawn:
        log.warning("%s has no trained language-model head, so that starts from random weights.", folder)
    return encoder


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
