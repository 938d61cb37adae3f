"""The texts that a student learns from, with the teacher's probabilities: train first, then a corpus."""

import json
from collections.abc import Iterator, Sequence
from itertools import chain, groupby, islice
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
from more_itertools import chunked

from sarto.configs.errors import SartoError
from sarto.configs.records import read_record, write_record
from sarto.corpus.labelled.folder import TaskData, open_task
from sarto.corpus.labelled.labels import TextPair
from sarto.corpus.shards.folder import TextCorpus, open_corpus
from sarto.jobs.models.folder import Predictor
from sarto.jobs.models.saved_batches import Batches
from sarto.jobs.stages.distill.report import TRANSFER_FILE
from sarto.jobs.tasks.kinds import TASK_KINDS
from sarto.jobs.tasks.predictions import inputs_of

_INPUTS, _PROBABILITIES = "inputs.jsonl", "probabilities.npy"
_ROWS = 1024
_RUN = 16
"""Sentences are taken in runs of neighbours, which give a tagger its context and a pair its second text."""


def transfer_batches(task_folder: Path, corpus: Path | None, most: int) -> Iterator[list[Any]]:
    task = open_task(task_folder)
    runs = spread_runs(open_corpus(corpus), most) if corpus else ()
    unlabelled = (given for run in runs for given in _as_inputs(task, run))
    return chunked(chain(inputs_of(task, "train"), islice(unlabelled, most)), _ROWS)


def spread_runs(corpus: TextCorpus, most: int) -> Iterator[list[tuple[int, str]]]:
    """Runs of sentences, each with its document's number, at even distances. They hold `most`, or all."""
    total, passed, taken = sum(shard.sentences for shard in corpus.shards()), 0, 0
    for batch in (batch for shard in corpus.shards() for batch in shard.batches()):
        for start in range(0, len(batch), _RUN):
            size = min(_RUN, len(batch) - start)
            passed += size
            if taken * total < passed * most:
                run = batch.slice(start, size)
                taken += size
                yield list(zip(run["document"].to_pylist(), run["text"].to_pylist(), strict=True))


def write_transfer_set(folder: Path, batches: Batches, teacher: Predictor) -> None:
    parts, rows = [], 0
    with (folder / _INPUTS).open("w") as file:
        for batch in batches():
            parts.append(teacher.probabilities(batch))
            file.writelines(json.dumps(given) + "\n" for given in batch)
            rows += len(batch)
    if not np.isfinite(probabilities := np.concatenate(parts)).all():
        raise SartoError(
            "Some of the teacher's outputs are not numbers. Train the teacher with a lower `lr`."
        )
    with (folder / _PROBABILITIES).open("wb") as sink:
        np.save(sink, probabilities, allow_pickle=False)
    write_record(folder / TRANSFER_FILE, {"rows": rows})


def read_transfer_set(folder: Path, task: TaskData) -> tuple[list[Any], np.ndarray]:
    read_record(folder / TRANSFER_FILE)  # It refuses a newer format.
    with (folder / _INPUTS).open() as file:
        inputs = [TextPair(*given) if task.paired else given for given in map(json.loads, file)]
    return inputs, np.load(folder / _PROBABILITIES, allow_pickle=False)


def _as_inputs(task: TaskData, run: Sequence[tuple[int, str]]) -> Iterator[Any]:
    if task.paired:
        texts = [text for _, text in run]
        yield from map(TextPair, texts, texts[1:] + texts[:1])
        return
    kind = TASK_KINDS[task.kind].with_form(task.form)
    for _, document in groupby(run, itemgetter(0)):
        yield from kind.inputs_from([text for _, text in document])
