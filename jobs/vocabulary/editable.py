"""Whether a tokenizer's tokens can be changed. The login node judges that from its files."""

from pathlib import Path

from sarto.configs.errors import InputError
from sarto.jobs.encoders.files.config import read_object

MODELS = ("WordPiece", "Unigram", "BPE")
IN_PYTHON = (
    "Bartpho",
    "BertJapanese",
    "Bertweet",
    "Esm",
    "Flaubert",
    "Perceiver",
    "Phobert",
    "RoCBert",
    "XLM",
)
"""Encoders' tokenizers that the `tokenizers` library does not run. A job would refuse any other like them."""


def check_files(folder: Path, setting: str) -> None:
    """`setting` is the encoder's key that would change them."""
    config = read_object(folder / "config.json") | read_object(folder / "tokenizer_config.json")
    name = config.get("tokenizer_class") or config.get("model_type", "").replace("_", "")
    for known in IN_PYTHON:
        if name.removesuffix("Tokenizer").lower() == known.lower():
            raise refusal(f"{known}Tokenizer is written in Python", setting)
    # Old files do not name their model, and have one of the three.
    check_model(read_object(folder / "tokenizer.json").get("model", {}).get("type", MODELS[0]), setting)


def check_model(model: str, setting: str) -> None:
    if model not in MODELS:
        raise refusal(f"tokenizer is {model}, and not one of {', '.join(MODELS)}", setting)


def refusal(reason: str, setting: str) -> InputError:
    return InputError(
        f"The base's {reason}, so its tokens cannot be changed. Remove `{setting}`, or use another base."
    )
