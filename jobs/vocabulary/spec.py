"""A tokenizer as the content of its tokenizer.json, which is the form in which it is changed."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer

from sarto.jobs.encoders.loading import read_config, save_tokenizer
from sarto.jobs.encoders.sentencepiece_bpe import as_written
from sarto.jobs.vocabulary.editable import check_model, refusal

Spec = dict[str, Any]

BYTE_TOKENS = tuple(f"<0x{byte:02X}>" for byte in range(256))
"""What a model with `byte_fallback` spells unknown characters in."""


def read_spec(tokenizer: Any, setting: str) -> Spec:
    """`setting` is the encoder's key that is about to change it."""
    try:
        spec: Spec = json.loads(tokenizer.backend_tokenizer.to_str())
    except Exception:  # It has no backend, or a step in Python, for which the library raises no finer class.
        raise refusal(f"{type(tokenizer).__name__} is written in Python", setting) from None
    check_model(spec["model"]["type"], setting)
    return spec


def plain_backend(spec: Spec) -> Tokenizer:
    """Without the padding or truncation that some folders have built in."""
    return Tokenizer.from_str(json.dumps(spec | {"padding": None, "truncation": None}))


def model_tokens(model: Spec) -> dict[int, str]:
    """The subword model's own tokens, by id."""
    if model["type"] == "Unigram":
        return {id_: piece for id_, (piece, _) in enumerate(model["vocab"])}
    return {id_: token for token, id_ in model["vocab"].items()}


def marks(model: Spec) -> tuple[str, str]:
    """What is written before a piece that continues a word, and after one that ends it."""
    return model.get("continuing_subword_prefix") or "", model.get("end_of_word_suffix") or ""


def steps(part: Spec | None) -> Iterator[Spec]:
    """A pre-tokenizer or a post-processor, with all that a sequence of them holds."""
    if part:
        yield part
        for inner in (*part.get("pretokenizers", ()), *part.get("processors", ())):
            yield from steps(inner)


def with_model(spec: Spec, model: Spec, new_ids: Mapping[int, int]) -> Spec:
    """The same pipeline around another subword model. `new_ids` maps the added tokens that stay, at least."""
    added = [token | {"id": new_ids[token["id"]]} for token in spec["added_tokens"] if token["id"] in new_ids]
    frame = json.loads(json.dumps(spec["post_processor"]))
    for step in steps(frame):
        for token in step.get("special_tokens", {}).values():
            token["ids"] = [new_ids[id_] for id_ in token["ids"]]
        for role in step.keys() & {"cls", "sep"}:
            step[role][1] = new_ids[step[role][1]]
    changed = {"model": model, "added_tokens": added, "post_processor": frame}
    return spec | changed | {"padding": None, "truncation": None}


def save_spec(spec: Spec, like: Any, folder: Path) -> None:
    """With the special tokens and settings of the tokenizer `like`."""
    save_tokenizer(as_written(like, spec), folder)


def config_ids(folder: Path, tokenizer: Any) -> dict[str, int]:
    """The settings of a model that hold a token's id."""
    config = {"pad_token_id": tokenizer.pad_token_id} | read_config(folder)
    return {name: id_ for name, id_ in config.items() if name.endswith("_token_id") and isinstance(id_, int)}
