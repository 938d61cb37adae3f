"""What a row of the speed benchmark is, and how each side of it is timed."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from benchmarks.speed.peer import Peer
from benchmarks.speed.profile import Profile
from sarto.configs.errors import InputError

MBERT, XLMR = "google-bert/bert-base-multilingual-cased", "FacebookAI/xlm-roberta-base"
MODERNBERT = "answerdotai/ModernBERT-base"


@dataclass(frozen=True)
class Options:
    """What both sides are given."""

    inputs: Path
    """Filled once by the row's `prepare`."""
    scratch: Path
    """Empty at the start of each run."""
    steps: int
    """Timed steps, which come after `warmup` untimed ones."""
    warmup: int
    threads: int
    model: str | None = None
    """A folder or hub name that stands in for the row's model, for a quick trial."""
    settings: dict[str, Any] = field(default_factory=dict)
    """Settings for Sarto's side."""
    profile: bool = False
    peer: Peer = "tuned"


@dataclass(frozen=True)
class Timing:
    """Real, non-padding tokens in so many seconds."""

    tokens: int
    seconds: float
    flops: float | None = None
    """The arithmetic that these tokens need, where utilisation is of interest."""


@dataclass(frozen=True)
class Row:
    """Each function runs in a fresh process, so it must be picklable and import torch only when called."""

    about: str
    prepare: Callable[[Options], None]
    sarto: Callable[[Options], Timing]
    stock: Callable[[Options], Timing]
    steps: int = 6
    warmup: int = 2


class Stopwatch:
    """Call `tick` after each step. At least one step must be warm-up."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._ticks: list[tuple[int, float]] = []
        self._profile: Profile | None = None

    def tick(self, tokens_so_far: int) -> None:
        import torch

        step, warmup = len(self._ticks) + 1, self._options.warmup
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
            if step == warmup:
                torch.cuda.reset_peak_memory_stats()
        if step == warmup and self._options.profile:
            self._profile = Profile()
        self._ticks.append((tokens_so_far, time.perf_counter()))
        if self._profile and step == warmup + self._options.steps:
            self._profile.report(self.timing().seconds)

    def timing(self) -> Timing:
        (tokens_before, started), (tokens, ended) = self._ticks[self._options.warmup - 1], self._ticks[-1]
        return Timing(tokens - tokens_before, ended - started)


def real_data() -> Path:
    if not os.environ.get("SARTO_DATA"):
        raise InputError("This row reads real text. Set SARTO_DATA to the folder that holds it.")
    return Path(os.environ["SARTO_DATA"]).resolve()


def model_folder(name: str) -> Path:
    """A folder as it is, or a model from the hub."""
    from huggingface_hub import snapshot_download

    if Path(name).is_dir():
        return Path(name).resolve()
    patterns = ["config.json", "tokenizer*.json", "*.txt", "vocab.json", "*.model", "model.safetensors"]
    return Path(snapshot_download(name, allow_patterns=patterns))
