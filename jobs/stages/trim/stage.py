"""The `trim` stage: find the tokens that the text uses, drop the rest, and check the result."""

import base64
import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain, islice

import numpy as np
import pyarrow as pa
from more_itertools import chunked, sliced
from tokenizers import Tokenizer

from sarto.configs.errors import SartoError
from sarto.configs.records import write_record
from sarto.configs.schema.vocab import Trim
from sarto.corpus.labelled.folder import TaskData, open_task
from sarto.corpus.pool import pulse
from sarto.corpus.records import SPLITS
from sarto.corpus.shards.folder import Shard, TextCorpus, open_corpus
from sarto.corpus.tokens.reference import Reference, rust_reference
from sarto.corpus.tokens.word_tokenizer import WordTokenizer
from sarto.jobs.encoders.embeddings import save_trimmed_model
from sarto.jobs.encoders.loading import length_limit, load_tokenizer, read_config
from sarto.jobs.models.text_input import romanize
from sarto.jobs.runtime.context import Context
from sarto.jobs.stages.trim.report import RECORD, TrimRecord
from sarto.jobs.tasks.words import units_of
from sarto.jobs.vocabulary.spec import config_ids, plain_backend, read_spec, save_spec
from sarto.jobs.vocabulary.trimming import needed_ids, trimmed

_TEXTS_AT_ONCE = 8192
_CHECKED_OF_A_SOURCE = 4096


@dataclass
class _Scanner:
    """Finds the ids that occur in text. Each process that gets one keeps its words from shard to shard."""

    load: Callable[[], Reference]

    @cached_property
    def _tokenizer(self) -> WordTokenizer:
        return WordTokenizer(self.load())

    def __call__(self, shard: Shard) -> dict[str, str]:
        """A bit for each id, since the records of all shards are held at once."""
        used = self.scan(
            texts for batch in shard.batches() for texts in sliced(batch["text"], _TEXTS_AT_ONCE)
        )
        return {"used": base64.b64encode(np.packbits(used).tobytes()).decode()}

    def scan(self, batches: Iterator[pa.StringArray]) -> np.ndarray:
        used = np.zeros(self._tokenizer.highest_id + 1, bool)
        for texts in batches:
            pulse()
            used[self._tokenizer.encode(texts)[0].flatten().to_numpy()] = True
        return used


def run(context: Context[Trim]) -> None:
    base, out = context.inputs["encoder"], context.out
    context.monitor.note(phase="reading")
    corpora = [open_corpus(folder) for folder in context.numbered("corpus")]
    tasks = [_task_texts(context, open_task(folder)) for folder in context.numbered("task")]
    tokenizer = load_tokenizer(base)
    spec = read_spec(tokenizer, "trim")
    scanner = _Scanner(partial(rust_reference, json.dumps(spec), tokenizer.split_special_tokens))
    used = _used_ids(context, scanner, corpora, tasks)

    named = config_ids(base, tokenizer)
    # Where positions count on from the padding id, that id must stay what it is.
    before_padding = range(read_config(base).get("max_position_embeddings", 0) - length_limit(base))
    kept = needed_ids(
        spec, {*used, *before_padding, *(id_ for id_ in named.values() if id_ < len(tokenizer))}
    )
    new_ids = {old: new for new, old in enumerate(kept)}
    save_spec(trimmed(spec, kept), tokenizer, out)
    before, after = save_trimmed_model(
        base, kept, {name: new_ids.get(id_) for name, id_ in named.items()}, out
    )
    context.monitor.check()

    sources = [
        corpus.sentences(split, domain) for corpus in corpora for domain in corpus.domains for split in SPLITS
    ]
    sample = [text for source in (*sources, *tasks) for text in islice(source, _CHECKED_OF_A_SOURCE)]
    _check(plain_backend(spec), plain_backend(read_spec(load_tokenizer(out), "trim")), kept, sample)
    record = TrimRecord(
        model=spec["model"]["type"],
        tokens={"before": len(tokenizer), "after": len(kept)},
        parameters={"before": before, "after": after},
        used=len(used),
        checked_texts=len(sample),
    )
    write_record(out / RECORD, record)


def _used_ids(
    context: Context[Trim], scanner: _Scanner, corpora: Sequence[TextCorpus], tasks: Sequence[list[str]]
) -> list[int]:
    shards = {
        f"{number}-{split}-{shard.name}": shard
        for number, corpus in enumerate(corpora)
        for split in SPLITS
        for shard in corpus.shards(split)
    }
    records = context.pool.run(scanner, shards, context.scratch, "scanning")
    texts = chunked(chain.from_iterable(tasks), _TEXTS_AT_ONCE)
    used = scanner.scan(pa.array(some, pa.string()) for some in texts)
    for record in records.values():
        bits = np.frombuffer(base64.b64decode(record["used"]), np.uint8)
        used |= np.unpackbits(bits, count=len(used)).view(bool)
    return np.flatnonzero(used).tolist()


def _task_texts(context: Context[Trim], task: TaskData) -> list[str]:
    """Every split's texts, and then their words one by one, as taggers and the fusion model read them."""
    texts = [text for split in task.splits for row in task.texts(split) for text in row]
    for text in texts.copy() if context.settings.romanize else ():
        context.monitor.check()
        texts.append(romanize(text))
    words = dict.fromkeys(word for text in texts for word in text.split())
    return [*texts, *dict.fromkeys(f" {unit}" for word in words for unit in (word, *units_of(word)))]


def _check(old: Tokenizer, new: Tokenizer, kept: Sequence[int], texts: Sequence[str]) -> None:
    """As a user would load it, the tokenizer gives each text the rows that it had."""
    for some in sliced(texts, 256):
        for text, then, now in zip(
            some, old.encode_batch_fast(some), new.encode_batch_fast(some), strict=True
        ):
            if then.ids != [kept[id_] for id_ in now.ids]:
                raise SartoError(
                    f"After trimming, {text[:200]!r} would be split differently. This tokenizer cannot be "
                    "trimmed: remove `trim`, or use another base."
                )
