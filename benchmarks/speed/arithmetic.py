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
    """The FLOPs a second of one large fp32 product on torch's threads, by the faster of MKL and oneDNN."""
    import torch

    from sarto.jobs.encoders.torch_private import onednn_linear

    rows, weight = torch.randn(1024, 768), torch.randn(3072, 768)
    rates = []
    for linear in (torch.nn.functional.linear, onednn_linear):
        linear(rows, weight, None)
        started, count = time.perf_counter(), 0
        while (spent := time.perf_counter() - started) < seconds / 2:
            linear(rows, weight, None)
            count += 1
        rates.append(2 * count * len(rows) * weight.numel() / spent)
    return max(rates)
