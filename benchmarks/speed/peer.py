"""Hugging Face's `Trainer`, set up in one of three ways."""

import os
from pathlib import Path
from typing import Any, Literal

Peer = Literal["tuned", "compiled", "default"]
"""`default` is as transformers' examples have it. `tuned` groups texts by length and allocates memory as
Sarto does. `compiled` is `tuned` with torch.compile."""


def prepare_process(peer: Peer, threads: int) -> None:
    """Call it before torch is imported, which reads the environment once."""
    if peer != "default":
        os.environ["THP_MEM_ALLOC_ENABLE"] = "1"
        from sarto.jobs.encoders.device import keep_freed_memory

        keep_freed_memory()
    import torch

    torch.set_num_threads(threads)
    # Each batch has another length, and would otherwise be compiled again.
    torch._dynamo.config.assume_static_by_default = False


def training_arguments(peer: Peer, folder: Path, gpu: bool = False, **settings: Any) -> Any:
    import transformers

    common = {
        "train_sampling_strategy": "sequential",
        "optim": "adamw_torch_fused",
        "weight_decay": 0.01,
        "use_cpu": not gpu,
        "bf16": gpu,
        "torch_compile": peer == "compiled",
        "include_num_input_tokens_seen": "non_padding",
        "save_strategy": "no",
        "report_to": "none",
        "disable_tqdm": True,
    }
    return transformers.TrainingArguments(str(folder), **common | settings)
