"""What a tokenizer's files show of its tokens."""

from pathlib import Path

from sarto.configs.errors import InputError
from sarto.jobs.encoders.files.config import read_object, refuse_pointer

_CASED_SHARE = 0.01
"""Cased vocabularies have a tenth or more of their tokens with a capital, and uncased ones none."""


def check_rows(folder: Path, rows: int) -> list[str]:
    """Refuse tokens that have no embedding. Special ones are rarely in a text, so they get a warning."""
    ids, special = _tokens(folder)
    # CamemBERT's tokenizer has placeholders beyond its table.
    beyond = [token for token, id_ in ids.items() if id_ >= rows and not token.endswith("NOTUSED")]
    if not beyond:
        return []
    ordinary = [token for token in beyond if token not in special]
    message = (
        f"The tokenizer of {folder} has more tokens ({max(ids.values()) + 1:,}) than the model has embedding "
        f"rows ({rows:,}), so a text with {(ordinary or beyond)[0]!r} would fail. Call "
        "`model.resize_token_embeddings(len(tokenizer))` and save the model again."
    )
    if ordinary:
        raise InputError(message)
    return [message]


def would_lose_case(folder: Path) -> bool:
    """Transformers lower-cases for WordPiece unless told not to, which SciBERT and BioBERT leave unsaid."""
    if "do_lower_case" in read_object(folder / "tokenizer_config.json"):
        return False
    tokens = _lines(folder / "vocab.txt")
    if not any(token.startswith("##") for token in tokens):
        return False
    if (read_object(folder / "tokenizer.json").get("normalizer") or {}).get("lowercase"):
        return False
    return sum(token.isalpha() and token != token.lower() for token in tokens) > _CASED_SHARE * len(tokens)


def _tokens(folder: Path) -> tuple[dict[str, int], set[str]]:
    """Ids by token, and the special tokens. A SentencePiece file is not read: its ids vary by family."""
    spec, config = read_object(folder / "tokenizer.json"), read_object(folder / "tokenizer_config.json")
    vocab = spec.get("model", {}).get("vocab") or read_object(folder / "vocab.json")
    if not isinstance(vocab, dict):
        vocab = {piece: id_ for id_, (piece, _) in enumerate(vocab)}
    ids = vocab or {token: id_ for id_, token in enumerate(_lines(folder / "vocab.txt")) if token}
    added = spec.get("added_tokens", [])
    added += [token | {"id": int(id_)} for id_, token in config.get("added_tokens_decoder", {}).items()]
    ids |= read_object(folder / "added_tokens.json") | {token["content"]: token["id"] for token in added}
    return ids, {token["content"] for token in added if token.get("special")}


def _lines(file: Path) -> list[str]:
    if not file.is_file():
        return []
    refuse_pointer(file)
    try:
        return file.read_text(encoding="utf-8").split("\n")
    except UnicodeDecodeError as error:
        raise InputError(f"{file} cannot be read ({error}). Save it as UTF-8.") from None
