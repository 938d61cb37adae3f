"""The `from_scratch` stage: train a tokenizer on a sample of a corpus, and draw weights for it."""

import logging
import shutil
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from tokenizers import Tokenizer

from sarto.configs.records import write_record
from sarto.configs.schema.vocab import Scratch
from sarto.corpus.shards.folder import Shard, open_corpus
from sarto.jobs.encoders.loading import load_tokenizer, random_masked_lm
from sarto.jobs.runtime.context import Context
from sarto.jobs.stages.from_scratch.report import RECORD, ScratchRecord, shortfall
from sarto.jobs.stages.vocab.record import TokensPerWord
from sarto.jobs.vocabulary.spec import config_ids, plain_backend, read_spec, save_spec
from sarto.jobs.vocabulary.training import count_words, trained

log = logging.getLogger(__name__)

_MEASURED_BYTES = 1_000_000


def run(context: Context[Scratch]) -> None:
    base, settings, out = context.inputs["encoder"], context.settings, context.out
    corpus, tokenizer = open_corpus(context.inputs["corpus"]), load_tokenizer(base)
    spec = read_spec(tokenizer, "scratch")
    share = _share(corpus.shards(), settings.sample_mb * 1e6)
    context.monitor.note(phase="training a tokenizer")
    words = count_words(spec, sample(corpus.shards(), share), context.monitor.check)
    new_spec, new_ids = trained(spec, words, settings.vocab_size)
    save_spec(new_spec, tokenizer, out)
    context.monitor.check()

    size = len(new_spec["model"]["vocab"])
    named = {name: new_ids.get(id_) for name, id_ in config_ids(base, tokenizer).items()}
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(settings.seed % 2**64)
        model = random_masked_lm(base, vocab_size=size, **named)
    for code in base.glob("*.py"):  # Transformers would save a model's own code for this head alone.
        shutil.copyfile(code, out / code.name)
    model.save_pretrained(out)
    with torch.device("meta"):
        before = random_masked_lm(base).num_parameters()

    shards, saved = corpus.shards("held_out") or corpus.shards(), load_tokenizer(out)
    texts = list(sample(shards, _share(shards, _MEASURED_BYTES)))
    old, new = (_ids(plain_backend(own), texts) for own in (spec, read_spec(saved, "scratch")))
    count = max(1, sum(len(text.split()) for text in texts))
    record = ScratchRecord(
        model=spec["model"]["type"],
        asked=settings.vocab_size,
        tokens={"before": len(tokenizer), "after": size},
        parameters={"before": before, "after": model.num_parameters()},
        sampled_share=share,
        tokens_per_word=TokensPerWord(words=count, before=len(old) / count, after=len(new) / count),
        unknown_share=new.count(saved.unk_token_id) / max(1, len(new)),
    )
    if note := shortfall(record):
        log.warning(note)
    write_record(out / RECORD, record)


def sample(shards: Sequence[Shard], share: float) -> Iterator[str]:
    """That share of the sentences, evenly spaced through all shards, and starting with the first."""
    passed = 0
    for batch in (batch for shard in shards for batch in shard.batches()):
        due = np.ceil(np.arange(passed, passed + len(batch) + 1) * share)
        yield from batch["text"].take(np.flatnonzero(np.diff(due))).to_pylist()
        passed += len(batch)


def _share(shards: Sequence[Shard], size: float) -> float:
    return min(1.0, size / max(1, sum(shard.bytes for shard in shards)))


def _ids(tokenizer: Tokenizer, texts: list[str]) -> list[int]:
    return [id_ for one in tokenizer.encode_batch_fast(texts, add_special_tokens=False) for id_ in one.ids]
