"""`onnx.json`."""

from typing import TypedDict


class TokenizerFacts(TypedDict):
    """What transformers knows of a tokenizer, and `tokenizer.json` does not hold."""

    max_length: int
    truncation_side: str
    split_special_tokens: bool
    cls_token_id: int
    sep_token_id: int
    unk_token_id: int | None


class OnnxCheck(TypedDict):
    metric: str
    rows: int
    original: float
    exported: float
    loss: float
    """In points. It is negative where the export scores better."""
    max_loss: float


class OnnxRecord(TypedDict):
    int8: bool
    tokenizer: TokenizerFacts
