"""The tokenize stage: a corpus, or a task's texts, to sequences of an encoder's ids."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import pyarrow as pa

from sarto.configs.errors import InputError
from sarto.corpus.labelled.folder import open_task
from sarto.corpus.records import SPLITS
from sarto.corpus.shards.folder import SCHEMA, TextCorpus, open_corpus, write_shard
from sarto.corpus.text.trim import trim
from sarto.corpus.tokens.order import permute
from sarto.corpus.tokens.reference import python_reference, rust_reference
from sarto.corpus.tokens.token_shards import Layout, ShardTokenizer, tokenize_corpus, tokenize_shards
from sarto.jobs.encoders.loading import length_limit, load_tokenizer
from sarto.jobs.runtime.context import Context
from sarto.jobs.stages.tokenize import TokenizeSettings

_HELD_OUT_SHARE = 0.02
_MOST_HELD_OUT = 2000


def share(context: Context[TokenizeSettings]) -> None:
    if "task" in context.inputs:  # A task is too small to be worth sharing out.
        return
    tokenize_shards(open_corpus(context.inputs["corpus"]), _shard_tokenizer(context), context.pool)


def run(context: Context[TokenizeSettings]) -> None:
    if "task" in context.inputs:
        corpus, held_out = _task_corpus(context)
    else:
        corpus, held_out = open_corpus(context.inputs["corpus"]), None
    tokenize_corpus(corpus, _shard_tokenizer(context), context.pool, held_out)


def _task_corpus(context: Context[TokenizeSettings]) -> tuple[TextCorpus, Mapping[str, object]]:
    """A task's texts as a corpus of one domain, with each text a sentence, and a note of what is held out.

    That is the first split left out of `splits`, less its texts that are trained on, or failing that a small
    seeded share.
    """
    task, splits = open_task(context.inputs["task"]), context.settings.splits
    folder = context.scratch / "text"

    def texts(split: str) -> list[str]:
        return [trim(text, context.settings.max_chars) for row in task.texts(split) for text in row]

    for split in splits:
        if split not in task.splits:
            raise InputError(
                f"pretrain.splits: the task has no {split} file. Give it one, or remove '{split}'."
            )
    train = [text for split in task.splits if split in splits for text in texts(split)]
    distinct = dict.fromkeys(text.strip() for text in train)

    source = next((split for split in task.splits if split not in splits), None)
    offered = texts(source) if source else []
    held_out = [text for text in offered if text.strip() not in distinct]
    note = {"split": source, "also_in_training": len(offered) - len(held_out)}
    if not held_out:
        count = min(max(1, round(len(distinct) * _HELD_OUT_SHARE)), _MOST_HELD_OUT, len(distinct) - 1)
        listed = list(distinct)
        drawn = {listed[index] for index in permute(np.arange(count), len(listed), "held out")}
        held_out = [text for text in train if text.strip() in drawn]
        train = [text for text in train if text.strip() not in drawn]
        note = {"split": None, "also_in_training": 0}
    entries = []
    for document, (split, own) in enumerate(zip(SPLITS, (train, held_out), strict=True)):
        if own:
            batch = pa.record_batch([[document] * len(own), own], schema=SCHEMA)
            entries.append(write_shard(folder, "00000", "task", split, [batch]))
    return TextCorpus(folder, ["task"], entries), note


def _shard_tokenizer(context: Context[TokenizeSettings]) -> ShardTokenizer:
    """The tokenizer as transformers builds it, which is not always what `tokenizer.json` says."""
    encoder, settings = context.inputs["encoder"], context.settings
    tokenizer = load_tokenizer(encoder)
    ids = tokenizer("a")["input_ids"]
    if ids[1:-1] != tokenizer("a", add_special_tokens=False)["input_ids"]:
        raise InputError(
            "The encoder's tokenizer does not put one special token before a text and one after it, as "
            "BERT's and RoBERTa's do. Check its files."
        )
    layout = Layout(ids[0], ids[-1], min(settings.max_length, length_limit(encoder)), settings.join_sentences)
    if backend := getattr(tokenizer, "backend_tokenizer", None):
        load = partial(rust_reference, backend.to_str(), backend.encode_special_tokens)
    else:
        load = partial(python_reference, tokenizer)
    return ShardTokenizer(load, layout, context.scratch)
