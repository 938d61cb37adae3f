"""A synthetic task that a tiny encoder can learn."""

import random

from sarto.configs.schema.task import Task
from sarto.jobs.stages.task.stage import build_task
from tests.tiny_models import sentences


def write_rows(path, count, seed):
    draw = random.Random(seed)
    labels = [draw.choice(["good", "bad"]) for _ in range(count)]
    texts = sentences(count, seed, longest=6)
    rows = (f"{label} {text}\t{label}" for text, label in zip(texts, labels, strict=True))
    path.write_text("text\tlabel\n" + "\n".join(rows) + "\n")
    return path


def small_task(folder):
    (folder / "task").mkdir()
    files = {
        split: str(write_rows(folder / f"{split}.tsv", 48, n)) for n, split in enumerate(["train", "dev"])
    }
    build_task(Task(**files), folder / "task")
    return folder / "task"
