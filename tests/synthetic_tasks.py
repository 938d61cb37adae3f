"""Small synthetic tasks that can be learnt, but not perfectly."""

import json
import random

from sarto.configs.schema.task import Task
from sarto.corpus.labelled.folder import open_task
from sarto.jobs.stages.task.stage import build_task
from tests.tiny_models import WORDS

NAMES = {"PER": ["cliente", "film"], "ORG-PA": ["comune", "ufficio", "pubblico"]}


def labelled_rows(labels, count, seed):
    """Each label has words of its own, and the first is the commonest."""
    draw = random.Random(seed)
    rows = []
    for number in range(count):
        label = number if number < len(labels) else draw.choice([0, *range(len(labels))])
        own = WORDS[label :: len(labels)]
        words = [draw.choice(own if draw.random() < 0.45 else WORDS) for _ in range(draw.randint(5, 9))]
        rows.append({"id": f"{seed}-{number}", "text": " ".join(words), "label": labels[label]})
    return rows


def tagged_rows(count, seed):
    draw = random.Random(seed)
    rows = []
    for _ in range(count):
        tokens, tags = [], []
        for _ in range(draw.randint(3, 7)):
            if kind := draw.choice([None, None, *NAMES]):
                words = draw.sample(NAMES[kind], draw.randint(1, 2))
                tags += [f"B-{kind}", f"I-{kind}"][: len(words)]
            else:
                words = [draw.choice(WORDS)]
                tags.append("O")
            tokens += words
        rows.append({"tokens": tokens, "tags": tags})
    return rows


def without_labels(rows):
    return [{key: value for key, value in row.items() if key not in ("label", "tags")} for row in rows]


def task_files(folder, **splits):
    """Write each split's rows, and return the task's settings."""
    folder.mkdir(parents=True, exist_ok=True)
    for split, rows in splits.items():
        (folder / f"{split}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    kind = "ner" if "tokens" in splits["train"][0] else "classification"
    return {"kind": kind, **{split: str(folder / f"{split}.jsonl") for split in splits}}


def built_task(folder, **splits):
    build_task(Task(**task_files(folder / "files", **splits)), folder / "task")
    return open_task(folder / "task")
