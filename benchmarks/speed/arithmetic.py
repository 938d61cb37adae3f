"""The matrix products that a step needs, and how fast this machine can do any."""

import json
import time
from pathlib import Path


def needed_flops(encoder: Path, length: float, read: float, output_layer: bool) -> float:
    """For training on one token, in sequences of that length, where the loss reads that share of them.

    Most of the last layer, and the output layer, count only where they are read.
    """
    config = json.loads((encoder / "config.json").read_text())
    width, inner, layers = config["hidden_size"], config["intermediate_size"], config["num_hidden_layers"]
    widenings = 3 if config["model_type"] == "modernbert" else 2
    keys_and_values = 2 * width**2
    rest = 2 * width**2 + widenings * width * inner + 2 * length * width
    head = width**2 + output_layer * width * config["vocab_size"]
    return 6 * (layers * keys_and_values + (layers - 1) * rest + read * (rest + head))


def cpu_flops(seconds: float = 2) -> float:
    """The FLOPs a second of one large fp32 product, repeated for that long on torch's threads."""
    import torch

    rows, weight = torch.randn(4096, 768), torch.randn(3072, 768)
    result = rows @ weight.T
    started, count = time.perf_counter(), 0
    while (spent := time.perf_counter() - started) < seconds:
        torch.mm(rows, weight.T, out=result)
        count += 1
    return 2 * count * result.numel() * 768 / spent
