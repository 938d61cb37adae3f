"""A task's texts as a corpus of one domain, with each text a sentence."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sarto.configs.errors import InputError
from sarto.corpus.labelled.folder import TaskData
from sarto.corpus.shards.folder import TextCorpus, write_corpus
from sarto.corpus.text.trim import trim
from sarto.corpus.tokens.order import permute

DOMAIN = "task"
_SHARE = 0.02
_AT_MOST = 2000


def write_task_corpus(
    folder: Path, task: TaskData, splits: Sequence[str], max_chars: int | None
) -> tuple[TextCorpus, dict[str, Any]]:
    """Train on `splits`, and hold out the first split that is left, less its texts that are trained on.

    Where that leaves nothing, a small seeded share is held out instead. Also returns what was done.
    """

    def texts(split: str) -> list[str]:
        return [trim(text, max_chars) for text in task.table(split)["text"].to_pylist()]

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
        count = min(max(1, round(len(distinct) * _SHARE)), _AT_MOST, len(distinct) - 1)
        listed = list(distinct)
        drawn = {listed[index] for index in permute(np.arange(count), len(listed), "held out")}
        held_out = [text for text in train if text.strip() in drawn]
        train = [text for text in train if text.strip() not in drawn]
        note = {"split": None, "also_in_training": 0}
    return write_corpus(folder, {DOMAIN: [train]}, {DOMAIN: [held_out]}), note
