"""Hugging Face folders in and out. Importing this module does not import torch."""

import json
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from sarto.configs.errors import InputError
from sarto.jobs.encoders.families import FAMILIES, Family, Wiring, family_of, first_position
from sarto.jobs.encoders.files.config import layer_count, read_object
from sarto.jobs.encoders.files.model_types import obstacle
from sarto.jobs.encoders.files.own_code import check_code, runs_own_code
from sarto.jobs.encoders.files.vocabulary import would_lose_case
from sarto.jobs.store.manifest import MANIFEST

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
    if not (config := read_object(folder / "config.json")):
        raise InputError(f"{name} is not a Hugging Face model: its config.json is missing or empty.")
    if not isinstance(config.get("model_type"), str):
        raise InputError(
            f'{name} does not say what model it is. Add "model_type" to its config.json, as in '
            '"model_type": "bert".'
        )
    if config.get("is_decoder"):
        raise InputError(f"{name} is a decoder. Use an encoder.")
    if not config.get("auto_map") and (reason := obstacle(config)):
        raise InputError(f"{name} {reason}.")
    return config


def weight_bytes(config: dict[str, Any]) -> int:
    """About what a model takes in fp32."""
    width = config.get("hidden_size") or config.get("dim") or config.get("d_model", 768)
    return 4 * width * (config.get("vocab_size", 30522) + 12 * (layer_count(config) or 12) * width)


def length_limit(folder: Path) -> int:
    """The most tokens in one sequence, special tokens included."""
    config = read_config(folder)
    if config["model_type"] in FAMILIES:
        rows: int = config.get("max_position_embeddings", 512)
        return rows - first_position(config["model_type"], config.get("pad_token_id"))
    import torch

    with torch.device("meta"):
        model = _from_config(folder, "none")
    # As in RoBERTa, a table of positions that has a padding row is used from the next row on.
    tables = (table for name, table in model.named_modules() if name.endswith("position_embeddings"))
    padding = getattr(next(tables, None), "padding_idx", None)
    return getattr(model.config, "max_position_embeddings", 512) - (0 if padding is None else padding + 1)


def load_tokenizer(folder: Path) -> Any:
    from sarto.jobs.encoders.sentencepiece_bpe import open_tokenizer

    options = {"trust_remote_code": _needs_own_code(folder)}
    # A store's copy has this settled in its files, and must go on reading as its finished stages did.
    if not (folder / MANIFEST).exists() and would_lose_case(folder):
        options["do_lower_case"] = False
    try:
        tokenizer = open_tokenizer(folder, **options)
    except (ImportError, OSError, TypeError, ValueError) as error:
        raise InputError(
            f"The tokenizer of {folder} cannot be loaded. It may lack a file or a package: {error}"
        ) from error
    # Without its files, a tokenizer loads all the same, and reads every word as unknown.
    if len(tokenizer) <= len(tokenizer.all_special_tokens):
        raise InputError(
            f"The tokenizer of {folder} cannot be loaded: the folder has no vocabulary. Save the model's "
            "tokenizer into it too."
        )
    if tokenizer.cls_token is None or tokenizer.sep_token is None:
        frame = tokenizer.convert_ids_to_tokens(tokenizer("")["input_ids"])
        if len(frame) == 2:  # It calls them something else, such as `bos` and `eos`.
            tokenizer.cls_token, tokenizer.sep_token = frame
    return tokenizer


def load_encoder(folder: Path, head: Head, **options: Any) -> "EncoderModel":
    """The model in fp32, whatever was stored. `options` go to `from_pretrained`.

    Transformers draws whatever it does not find, so seed torch first. That is right for a head or a pooler,
    and for nothing else.
    """
    from sarto.jobs.encoders.packed.bert import BertEncoder
    from sarto.jobs.encoders.packed.modernbert import ModernBertEncoder
    from sarto.jobs.encoders.stock import StockEncoder

    own_code = _needs_own_code(folder)
    options |= {"local_files_only": True, "output_loading_info": True, "ignore_mismatched_sizes": True}
    with _opening(folder, head) as auto_class:
        model, report = auto_class.from_pretrained(
            folder, dtype="float32", trust_remote_code=own_code, **options
        )
    drawn = sorted({*report["missing_keys"], *(name for name, *_ in report["mismatched_keys"])})
    body = {name for name in model.base_model.state_dict() if not name.startswith("pooler.")}
    if lacking := [name for name in drawn if name.removeprefix(f"{model.base_model_prefix}.") in body]:
        raise InputError(
            f"{folder}: {len(lacking)} of the encoder's weights are missing or do not fit its config.json, "
            f"such as {lacking[0]}. Copy or download the model again."
        )
    if drawn and head in ("text", "token"):
        log.info("The task's head starts from random weights: %s.", _modules(drawn))
    family = Family() if own_code else family_of(model.config.model_type)
    if isinstance(family.packed, Wiring):
        return BertEncoder(model, family, folder, drawn, family.packed)
    if family.packed == "modernbert":
        return ModernBertEncoder(model, family, folder, drawn)
    return StockEncoder(model, family, folder, drawn).probed(masked=head == "masked")


def load_masked_lm(folder: Path) -> "EncoderModel":
    encoder = load_encoder(folder, "masked")
    if encoder.random_head:
        message = "%s has no trained language-model head, so that starts from random weights: %s."
        log.warning(message, folder, _modules(encoder.random_head))
    return encoder


def random_masked_lm(folder: Path, **changes: Any) -> Any:
    """A transformers model in the folder's shape, but for `changes` to its config. Seed torch first."""
    return _from_config(folder, "masked", **changes)


def _from_config(folder: Path, head: Head, **changes: Any) -> Any:
    from transformers import AutoConfig

    own_code = _needs_own_code(folder)
    with _opening(folder, head) as auto_class:
        config = AutoConfig.from_pretrained(folder, local_files_only=True, trust_remote_code=own_code)
        config.update(changes)
        return auto_class.from_config(config, dtype="float32", trust_remote_code=own_code)


def _needs_own_code(folder: Path) -> bool:
    read_config(folder)
    own_code = runs_own_code(folder)
    check_code(folder, str(folder), own_code)
    return own_code


@contextmanager
def _opening(folder: Path, head: Head) -> Iterator[Any]:
    """Transformers' class for that head, kept from warning of every new head and every unused one."""
    import transformers

    verbosity = transformers.logging.get_verbosity()
    transformers.logging.disable_progress_bar()
    transformers.logging.set_verbosity_error()
    try:
        yield getattr(transformers, _AUTO_CLASSES[head])
    except ValueError as error:
        if "Unrecognized configuration class" not in str(error):
            raise
        raise InputError(f"{folder} has no {_AUTO_CLASSES[head]}, which this stage needs.") from None
    finally:
        transformers.logging.set_verbosity(verbosity)


def _modules(weights: Sequence[str]) -> str:
    return ", ".join(dict.fromkeys(name.rpartition(".")[0] for name in weights))


def save_tokenizer(tokenizer: Any, folder: Path) -> None:
    """`save_pretrained`, less its notes on where and how the tokenizer was loaded."""
    if tokenizer.is_fast:
        tokenizer.backend_tokenizer.no_truncation()  # The last call's limit would be saved with it.
    tokenizer.save_pretrained(folder)
    file = folder / "tokenizer_config.json"
    config = json.loads(file.read_bytes())
    kept = {
        name: value
        for name, value in config.items()
        if name not in ("is_local", "local_files_only", "name_or_path") and not name.endswith("_file")
    }
    file.write_text(json.dumps(kept, indent=2, sort_keys=True) + "\n")
