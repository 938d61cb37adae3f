"""The inputs of the fine-tuning rows. Both sides train on the same texts in their timed steps."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks.speed.row import Options, model_folder, real_data
from sarto.configs.errors import InputError
from sarto.configs.schema.reading import Reading
from sarto.configs.schema.task import Task
from sarto.configs.schema.training import Training
from sarto.corpus.readers import read_rows
from sarto.corpus.text.trim import trim
from sarto.jobs.encoders.loading import load_tokenizer
from sarto.jobs.runtime.context import Context
from sarto.jobs.stages.search.winner import TrialSettings
from sarto.jobs.stages.task.stage import build_task
from sarto.slurm.in_job.allocation import Allocation

BATCH = 32
SEED = 1

Rows = Sequence[tuple[str, str]]
"""Texts and their labels."""


def kannada(model: str, options: Options) -> None:
    (options.inputs / "encoder").symlink_to(model_folder(options.model or model))
    _arrange(kannada_rows("train"), options)


def mbert_shape(options: Options) -> None:
    """Random weights, and random words with about the lengths and the vocabulary of the Kannada task."""
    import torch
    from transformers import BertConfig, BertModel, BertTokenizer

    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *(f"w{number}" for number in range(119_542))]
    torch.manual_seed(0)
    BertModel(BertConfig(vocab_size=len(pieces))).save_pretrained(options.inputs / "encoder")
    tokenizer = BertTokenizer(vocab={piece: number for number, piece in enumerate(pieces)})
    tokenizer.save_pretrained(options.inputs / "encoder")
    draw = np.random.default_rng(0)
    lengths = np.clip(draw.lognormal(2.8, 0.8, 6217), 1, 200).astype(int)
    texts = [" ".join(f"w{word}" for word in draw.integers(6700, size=length)) for length in lengths]
    _arrange([(text, f"class {draw.integers(6)}") for text in texts], options)


def kannada_classifier(model: str, options: Options) -> None:
    """A model from one step of training, which costs as much to run as a good one."""
    from sarto.jobs.stages.trial.training import train

    encoder, folder = model_folder(options.model or model), options.inputs
    task = _write_task(list({label: (text, label) for text, label in kannada_rows("train")}.values()), folder)
    settings = TrialSettings(training=Training(epochs=1), seed=SEED)
    context = Context("trial", settings, {"task": task}, folder, Allocation(cpus_per_trial=options.threads))
    train(context, settings.training, encoder, folder / "model")
    texts = [text for text, _ in kannada_rows("dev")]
    tokens = sum(map(len, load_tokenizer(encoder)(texts, truncation=True).input_ids))
    (folder / "dev.json").write_text(json.dumps({"texts": texts, "tokens": tokens}))


def kannada_rows(split: str) -> Rows:
    rows = read_rows(real_data() / f"dravidian/kannada_offensive_{split}.csv", Reading(), True)
    return [(trim(row.text, 300), str(row.label)) for row in rows]


def _arrange(rows: Rows, options: Options) -> None:
    """Pick `Trainer`'s batches, and order Sarto's file so that its shuffle begins with the same texts."""
    from sarto.jobs.stages.trial.learner import epoch_order

    ids = load_tokenizer(options.inputs / "encoder")([text for text, _ in rows], truncation=True).input_ids
    lengths, draw = np.array([len(sequence) for sequence in ids]), np.random.default_rng(0)
    steps, warm = options.warmup + options.steps, options.warmup * BATCH
    if steps * BATCH > len(rows):
        raise InputError(f"This row has data for {len(rows) // BATCH} steps, warm-up included.")
    theirs = grouped_batches(lengths, BATCH, options)
    ours = np.r_[theirs[:warm], draw.permutation(theirs[warm:])]
    places = np.empty(len(rows), dtype=int)
    places[epoch_order(SEED, 0, len(rows))] = np.r_[ours, np.setdiff1d(np.arange(len(rows)), ours)]
    _write_task([rows[index] for index in places], options.inputs)
    tokens = lengths[ours].reshape(steps, BATCH).sum(axis=1).tolist()
    (options.inputs / "sarto_tokens.json").write_text(json.dumps(tokens))
    classes = sorted({label for _, label in rows})
    stock = {
        order: [{"input_ids": ids[index], "label": classes.index(rows[index][1])} for index in indices]
        for order, indices in (("grouped", theirs), ("shuffled", ours))
    }
    (options.inputs / "stock.json").write_text(json.dumps({"classes": len(classes), **stock}))


def grouped_batches(lengths: np.ndarray, size: int, options: Options) -> np.ndarray:
    """Batches of an epoch as `Trainer` groups it, evenly spaced from short to long.

    Its first ones would be its longest, and grouping only a few would leave them more padding than it has.
    The warm-up begins with a longer batch than any timed one, so that memory is not claimed on the clock.
    """
    import torch
    from transformers.trainer_pt_utils import get_length_grouped_indices

    order = get_length_grouped_indices(lengths.tolist(), size, generator=torch.Generator().manual_seed(0))
    batches = np.reshape(order[: len(order) // size * size], (-1, size))
    batches = batches[np.argsort(lengths[batches].sum(axis=1), kind="stable")]
    timed = ((np.arange(options.steps) + 0.5) * len(batches) / options.steps).astype(int)
    others = np.random.default_rng(0).permutation(np.setdiff1d(np.arange(len(batches)), timed))
    warm = np.r_[timed[-1] + 1, others[others != timed[-1] + 1]][: options.warmup]
    return batches[np.r_[warm, timed]].ravel()


def _write_task(rows: Rows, folder: Path) -> Path:
    for split, part in (("train", rows), ("dev", rows[:BATCH])):
        lines = (json.dumps({"text": text, "label": label}) + "\n" for text, label in part)
        (folder / f"{split}.jsonl").write_text("".join(lines))
    build_task(Task(train=str(folder / "train.jsonl"), dev=str(folder / "dev.jsonl")), folder / "task")
    return folder / "task"
