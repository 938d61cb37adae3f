"""Lines to clean sentences, less those that a filter removes, with counts and examples of what it did."""

from collections import Counter, defaultdict
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from more_itertools import take, unique_everseen

from sarto.configs.schema.corpus import Corpus
from sarto.corpus.overlap.task_texts import TaskNgrams
from sarto.corpus.overlap.words import hash_words
from sarto.corpus.records import EXAMPLES, Examples, Excerpt, Filter, excerpt
from sarto.corpus.shards.folder import SCHEMA
from sarto.corpus.text.cleaning import normalize, repair_accents
from sarto.corpus.text.splitting import split_lines, split_sentences

Chunk = list[tuple[int, bytes]]
"""Document ids, each with some whole lines."""

_SEEN_FOR_EXAMPLES = 20


class Cleaner:
    """For the chunks of one shard, in order."""

    def __init__(self, settings: Corpus, excluded: TaskNgrams | None) -> None:
        self._settings, self._excluded = settings, excluded
        self.counts: Counter[str] = Counter()
        self.examples: Examples = {}
        self._lines_read = 0
        self._lines: list[np.ndarray] = []
        self._kept: list[np.ndarray] = []

    def clean(self, chunk: Chunk) -> pa.RecordBatch:
        settings = self._settings
        ids, texts = zip(*chunk, strict=True)
        document_of_line = np.repeat(ids, [text.count(b"\n") for text in texts])
        text, normalized = normalize(b"".join(texts), settings.normalize)
        text, repaired = repair_accents(text) if settings.repair_accents else (text, 0)
        by_line = settings.sentences == "lines"
        sentences, lines = split_lines(text) if by_line else split_sentences(text, settings.abbreviations)
        self.counts.update(normalized_lines=normalized, repaired_accents=repaired, sentences_read=len(lines))

        kept = np.ones(len(lines), dtype=bool)
        for name, unwanted in self._filters(sentences).items():
            self.counts[name] += int((unwanted & kept).sum())
            self.examples[name] = self.examples.get(name) or examples_among(sentences, unwanted & kept)
            kept &= ~unwanted
        self._lines.append(lines + self._lines_read)
        self._kept.append(kept)
        self._lines_read += len(document_of_line)
        batch = pa.record_batch([document_of_line[lines], sentences], schema=SCHEMA)
        return batch if kept.all() else batch.filter(kept)

    def layout(self) -> tuple[np.ndarray, np.ndarray]:
        """For each sentence that was kept, its line's number and a number that rises at blank lines."""
        lines, kept = np.concatenate(self._lines), np.concatenate(self._kept)
        return lines[kept], np.cumsum(np.diff(lines, prepend=0) > 1)[kept]

    def _filters(self, sentences: pa.StringArray) -> dict[Filter, np.ndarray]:
        unwanted: dict[Filter, np.ndarray] = {}
        if self._excluded:
            unwanted["task_overlap"] = self._excluded.find(hash_words([sentences]))[0]
        if self._settings.min_chars > 1 or self._settings.max_chars:
            lengths = pc.utf8_length(sentences).to_numpy()
            unwanted["too_short"] = lengths < self._settings.min_chars
            unwanted["too_long"] = lengths > (self._settings.max_chars or np.inf)
        return unwanted


def examples_among(texts: pa.StringArray | pa.ChunkedArray, chosen: np.ndarray) -> list[Excerpt]:
    """A few different ones of the chosen texts, spread over them."""
    rows = np.flatnonzero(chosen)
    seen = (excerpt(texts[int(row)].as_py()) for row in rows[:: max(1, len(rows) // _SEEN_FOR_EXAMPLES)])
    return _spread([{"text": text} for text in seen])


def pick_examples(by_shard: Iterable[Examples]) -> Examples:
    """A domain's examples, from those of its shards."""
    pooled: Examples = defaultdict(list)
    for examples in by_shard:
        for name, own in examples.items():
            pooled[name] += own
    return {name: _spread(own) for name, own in pooled.items() if own}


def _spread(examples: list[Excerpt]) -> list[Excerpt]:
    distinct = list(unique_everseen(examples, key=lambda example: example["text"]))
    return take(EXAMPLES, distinct[:: max(1, len(distinct) // EXAMPLES)])
