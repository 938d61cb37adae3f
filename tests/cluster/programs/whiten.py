"""Decorrelates an encoder's word embeddings with DeepSpeed. At TERM it saves, and exits with 0."""

import os
import shutil
import signal
import sys
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

STEPS, TABLE = 6, "bert.embeddings.word_embeddings.weight"


def loss_of(rows):
    return (rows.T @ rows - torch.eye(rows.shape[1])).square().mean()


def batch(step, rank):
    return torch.randint(100, (16,), generator=torch.Generator().manual_seed(10 * step + rank))


def parts(weights):
    table = torch.nn.Embedding.from_pretrained(weights[TABLE].clone(), freeze=False)
    return table, torch.optim.SGD(table.parameters(), lr=0.5, momentum=0.9)


def main(base, out, checkpoints, held):
    import deepspeed
    from holding import hold

    deepspeed.ops.__compatible_ops__ = {}  # On a CPU, it would first compile for a minute.
    heard = []
    signal.signal(signal.SIGTERM, lambda *_: heard.append(1))
    table, optimizer = parts(weights := load_file(base / "model.safetensors"))
    config = {"train_micro_batch_size_per_gpu": 16, "gradient_clipping": 0}
    engine = deepspeed.initialize(model=table, optimizer=optimizer, config=config)[0]
    if (checkpoints / "latest").exists():
        engine.load_checkpoint(checkpoints)
    print("starts at step", engine.global_steps, "of", torch.distributed.get_world_size(), "ranks")
    while (step := engine.global_steps) < STEPS:
        if step == 3:
            hold(held, f"rank-{engine.global_rank}", lambda: heard)
        torch.distributed.all_reduce(stop := torch.tensor(len(heard)))
        if stop:
            engine.save_checkpoint(checkpoints)
            return
        engine.backward(loss := loss_of(engine(batch(step, engine.global_rank))))
        engine.step()
        if engine.global_rank == 0:
            with Path(os.environ["SARTO_METRICS"]).open("a") as metrics:
                print(f'{{"step": {step}, "loss": {loss.item()}}}', file=metrics)
    if engine.global_rank == 0:
        for file in (base / "config.json", *base.glob("tokenizer*")):
            shutil.copy(file, out)
        save_file(weights | {TABLE: table.weight.detach()}, out / "model.safetensors", {"format": "pt"})


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
