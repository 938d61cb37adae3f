"""`pretrain.json`, which also goes into `results.json`, and `record/speed.json`."""

from typing import NotRequired, TypedDict


class PretrainRecord(TypedDict):
    steps: int
    epochs: float
    sequences: int
    tokens: int
    held_out_sequences: int
    held_out_loss_before: float | None
    held_out_loss_after: float | None


class Execution(TypedDict):
    ranks: int
    device: str
    precision: NotRequired[str]
    zero_stage: int
    micro_batch_tokens: int
    compiled: bool


class SpeedRecord(Execution):
    seconds: float
    tokens_per_second: float
