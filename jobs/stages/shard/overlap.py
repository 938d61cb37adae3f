"""How much of each task's dev and test text is in each corpus's training text.

The report's job measures it, since no corpus should be made again when a task changes. Each figure is kept
with the report, where later reports find it.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypedDict

import numpy as np
from more_itertools import map_reduce

from sarto.configs.records import find_record, write_record
from sarto.corpus.labelled.folder import open_task
from sarto.corpus.overlap.task_texts import TaskNgrams
from sarto.corpus.overlap.words import hash_words
from sarto.corpus.pool import pulse
from sarto.corpus.records import Excerpt
from sarto.corpus.shards.filtering import examples_among, pick_examples
from sarto.corpus.shards.folder import Shard, open_corpus
from sarto.jobs.runtime.context import Context
from sarto.jobs.stages.shard.record import TaskOverlap, overlap_file
from sarto.jobs.store.manifest import StoreEntry, entry_at
from sarto.jobs.store.stage import Stage, digest_of
from sarto.jobs.store.store import Store


class _Found(TypedDict):
    sentences: int
    texts: list[int]
    examples: list[Excerpt]


class _Scanned(TypedDict):
    tasks: dict[str, _Found]


def measure_overlap(context: Context[Any]) -> None:
    """For each corpus and task among the inputs, write `overlap_file` under `context.record`."""
    reports = list(Store.around(context.scratch).path.glob("report/*"))
    for corpus, tasks in _pairs(context.inputs):
        known = _known(tasks, reports)
        missing = {file: task for file, task in tasks.items() if file not in known}
        for file, record in (known | _measure(corpus, missing, context)).items():
            (context.record / file).parent.mkdir(parents=True, exist_ok=True)
            write_record(context.record / file, record)


def bytes_to_read(report: Stage, store: Store) -> int:
    """How much text `measure_overlap` has to go through, if this report is made afresh."""
    others = [folder for folder in store.path.glob("report/*") if folder != store.folder(report)]
    pairs = _pairs(store.inputs(report))
    unmeasured = (corpus for corpus, tasks in pairs if tasks.keys() - _known(tasks, others).keys())
    return sum(shard.bytes for corpus in unmeasured for shard in open_corpus(corpus.folder).shards())


def _pairs(inputs: Mapping[str, Path]) -> Iterator[tuple[StoreEntry, dict[str, StoreEntry]]]:
    """Each corpus, with the tasks by their `overlap_file`."""
    entries = filter(None, map(entry_at, dict.fromkeys(inputs.values())))
    by_kind = map_reduce(entries, lambda entry: entry.manifest["kind"])
    if "report" in by_kind:  # This one compares variants, whose own reports have the figures.
        return
    for corpus in by_kind.get("shard", ()):
        yield corpus, {overlap_file(corpus.manifest, task.manifest): task for task in by_kind.get("task", ())}


def _known(files: Iterable[str], reports: Sequence[Path]) -> dict[str, TaskOverlap]:
    earlier = ((file, find_record(report / "record" / file)) for file in files for report in reports)
    return {file: record for file, record in earlier if record}


def _measure(
    corpus: StoreEntry, tasks: Mapping[str, StoreEntry], context: Context[Any]
) -> dict[str, TaskOverlap]:
    if not tasks:
        return {}
    texts = {file: _ScoredTexts.of(task.folder) for file, task in tasks.items()}
    form = corpus.manifest["settings"].get("normalize", "nfc")
    scan = _Scan({file: TaskNgrams.of(own.texts, form) for file, own in texts.items()})
    shards = {shard.name: shard for shard in open_corpus(corpus.folder).shards()}
    scanned = context.pool.run(scan, shards, context.scratch / digest_of(list(tasks)), "overlap")
    return {
        file: own.overlap([each["tasks"][file] for each in scanned.values()]) for file, own in texts.items()
    }


@dataclass(frozen=True)
class _ScoredTexts:
    texts: list[str]
    places: list[tuple[str, int]]
    """Each text's split and row."""
    rows: dict[str, int]

    @classmethod
    def of(cls, folder: Path) -> "_ScoredTexts":
        task = open_task(folder)
        rows = {split: task.texts(split) for split in task.predicted}
        each = [(text, (split, n)) for split in rows for n, row in enumerate(rows[split]) for text in row]
        return cls([text for text, _ in each], [place for _, place in each], {s: len(rows[s]) for s in rows})

    def overlap(self, by_shard: list[_Found]) -> TaskOverlap:
        hit = {self.places[text] for found in by_shard for text in found["texts"]}
        examples = pick_examples({"task_overlap": found["examples"]} for found in by_shard)
        return {
            "sentences": sum(found["sentences"] for found in by_shard),
            "splits": {
                split: {"rows": rows, "overlapping": sum(own == split for own, _ in hit)}
                for split, rows in self.rows.items()
            },
            "examples": examples.get("task_overlap", []),
        }


@dataclass(frozen=True)
class _Scan:
    tasks: Mapping[str, TaskNgrams]

    def __call__(self, shard: Shard) -> _Scanned:
        found = {name: _Found(sentences=0, texts=[], examples=[]) for name in self.tasks}
        grams: dict[str, list[np.ndarray]] = {name: [] for name in self.tasks}
        for batch in shard.batches():
            words = hash_words([batch["text"]])
            for name, own in found.items():
                overlapping, shared = self.tasks[name].find(words)
                own["sentences"] += int(overlapping.sum())
                own["examples"] = own["examples"] or examples_among(batch["text"], overlapping)
                grams[name].append(shared)
            pulse()
        for name, own in found.items():
            own["texts"] = self.tasks[name].texts_with(grams[name]).tolist()
        return {"tasks": found}
