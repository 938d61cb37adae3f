"""Synthetic tasks that a tiny random encoder learns in a few dozen steps."""

import csv
import random

from sarto.configs.schema.task import Task
from sarto.configs.schema.training import Training
from sarto.jobs.runtime.context import Context
from sarto.jobs.runtime.monitor import Monitor
from sarto.jobs.stages.search.winner import TrialSettings
from sarto.jobs.stages.task.stage import build_task
from sarto.jobs.stages.trial.training import train
from sarto.slurm.in_job.allocation import Allocation

FILLER = ("il", "la", "un", "una", "di", "per", "con", "che")
CUES = {"good": "positive", "bad": "negative", "song": "=music"}
ENTITIES = {("banca", "nuovo"): "ORG_PA", ("cliente",): "PER", ("legge", "-", "atto"): "LAW"}
ROWS = {"train": 96, "dev": 24, "test": 12}


def classification_task(folder, dev_label=None):
    """The task's folder, beside train.csv, dev.csv and an unlabelled test.csv. One word gives the label."""
    folder.mkdir(parents=True, exist_ok=True)
    draw = random.Random(0)
    for split, count in ROWS.items():
        rows = [("key", "words", "kind")]
        for number in range(count):
            cue = draw.choice(list(CUES))
            words = [*draw.choices(FILLER, k=draw.randint(1, 5)), cue, "мир" if number % 5 == 0 else "e"]
            label = dev_label if dev_label and split == "dev" and number == 0 else CUES[cue]
            rows.append((f"{split}-{number}", " ".join(words), label))
        with (folder / f"{split}.csv").open("w", newline="") as file:
            csv.writer(file).writerows(row[:2] if split == "test" else row for row in rows)
    files = {split: str(folder / f"{split}.csv") for split in ROWS}
    settings = Task(**files, columns={"id": "key", "text": "words", "label": "kind"})
    build_task(settings, folder / "task")
    return folder / "task", settings


def entity_task(folder):
    """The same with CoNLL files. Every sixth sentence is longer than a tiny encoder's limit."""
    folder.mkdir(parents=True, exist_ok=True)
    draw = random.Random(0)
    for split, count in ROWS.items():
        lines = []
        for number in range(count):
            for _ in range(25 if number % 6 == 0 else 2):
                lines += [f"{word}\tO" for word in draw.choices(FILLER, k=draw.randint(1, 3))]
                words = draw.choice(list(ENTITIES))
                lines += [f"{word}\t{'I' if i else 'B'}-{ENTITIES[words]}" for i, word in enumerate(words)]
            lines += [".\tO", ""]
        (folder / f"{split}.conll").write_text("\n".join(lines))
    settings = Task(kind="ner", **{split: str(folder / f"{split}.conll") for split in ROWS})
    build_task(settings, folder / "task")
    return folder / "task", settings


def fit(task, encoder, folder, *, seed=1, keep=True, gpu=False, monitor=None, on_epoch=None, **settings):
    """Train into `folder/out`, with `folder` as the scratch, as a job does."""
    training = Training(**{"epochs": 3, "batch_size": 8, "lr": 5e-3, **settings})
    trial, allocation = TrialSettings(training=training, seed=seed), Allocation(gpus_per_trial=int(gpu))
    context = Context("trial", trial, {"task": task}, folder, allocation, monitor or Monitor())
    return train(context, training, encoder, context.out if keep else None, on_epoch)
