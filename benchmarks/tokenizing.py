"""The tokenize stage beside `datasets.map`, each on all cores, from Arrow text to Arrow ids.

    SARTO_DATA=... python -m benchmarks.tokenizing --megabytes 500

Both sides' times include loading the tokenizer and starting their workers. Every id is compared.
"""

import argparse
import os
import shutil
import statistics
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pyarrow as pa
import xxhash

from benchmarks.corpus_scale import fetch_encoder
from benchmarks.grown_corpus import grow_corpus, italian_folder
from sarto.configs.records import read_record
from sarto.configs.schema.corpus import Corpus
from sarto.corpus.pool import Pool
from sarto.corpus.shards.folder import SCHEMA, TextCorpus, open_corpus, read_batches
from sarto.corpus.shards.sharding import shard_corpus
from sarto.corpus.shards.sources import survey
from sarto.jobs.encoders.loading import load_tokenizer
from sarto.jobs.runtime.context import Context
from sarto.jobs.runtime.monitor import Monitor
from sarto.jobs.stages.tokenize import TokenizeSettings
from sarto.jobs.stages.tokenize import stage as tokenize
from sarto.slurm.in_job.allocation import Allocation


def prepare(folder: Path, size: int, cpus: int) -> TextCorpus:
    """The same sentences as Sarto's shards and as `text.arrow`, in the stream format that `datasets` maps."""
    domains = grow_corpus(italian_folder(), folder / "raw", size, files=100)
    settings = Corpus.model_validate({"domains": domains, "held_out": 0})
    shard_corpus(settings, survey(settings).fingerprint, folder / "shard", Pool(Monitor(), cpus))
    corpus = open_corpus(folder / "shard" / "out")
    with pa.ipc.new_stream(str(folder / "text.arrow"), SCHEMA) as writer:
        for shard in corpus.shards():
            writer.write_table(pa.Table.from_batches(shard.batches()))
    return corpus


def with_sarto(corpus: TextCorpus, encoder: Path, scratch: Path, cpus: int) -> tuple[float, str]:
    context = Context(
        "tokenize",
        TokenizeSettings(),
        {"encoder": encoder, "corpus": corpus.folder},
        scratch,
        Allocation(cpus=cpus),
    )
    started = time.monotonic()
    tokenize.run(context)
    seconds = time.monotonic() - started
    shards = read_record(context.out / "tokens.json")["shards"]
    return seconds, digest(
        batch["input_ids"] for s in shards for batch in read_batches(context.out / s["file"])
    )


def with_datasets(text: Path, encoder: Path, scratch: Path, cpus: int) -> tuple[float, str]:
    import datasets  # Not at the top, where each of Sarto's workers would import it too.

    datasets.disable_progress_bars()
    started = time.monotonic()
    tokenizer = load_tokenizer(encoder)
    only_ids = {"return_attention_mask": False, "return_token_type_ids": False, "verbose": False}
    tokenized = datasets.Dataset.from_file(str(text)).map(
        lambda batch: tokenizer(batch["text"], **only_ids),
        batched=True,
        num_proc=cpus,
        remove_columns=SCHEMA.names,
        cache_file_name=str(scratch / "ids.arrow"),
        new_fingerprint="ids",
    )
    return time.monotonic() - started, digest(tokenized.data["input_ids"].chunks)


def digest(columns: Iterable[pa.Array]) -> str:
    """Of all ids but each row's first and last, as Sarto cuts an overlong sentence into several rows."""
    hasher = xxhash.xxh3_128()
    for column in columns:
        offsets = column.offsets.to_numpy() - column.offsets[0].as_py()
        ids = np.delete(column.flatten().to_numpy(), np.concatenate([offsets[:-1], offsets[1:] - 1]))
        hasher.update(ids.astype(np.int32).tobytes())
    return hasher.hexdigest()


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--megabytes", type=float, default=500)
    parser.add_argument("--encoders", nargs="+", default=["google-bert/bert-base-multilingual-cased"])
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--cpus", type=int, default=len(os.sched_getaffinity(0)))
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        corpus = prepare(folder, int(options.megabytes * 1e6), options.cpus)
        megabytes = sum(shard.bytes for shard in corpus.shards()) / 1e6
        for name in options.encoders:
            encoder, scratch, ratios = fetch_encoder(name), folder / "ids", []
            load_tokenizer(encoder)  # Imports transformers, which neither side should pay for.
            for _ in range(options.repeats):
                ours, our_ids = with_sarto(corpus, encoder, scratch, options.cpus)
                theirs, their_ids = with_datasets(folder / "text.arrow", encoder, scratch, options.cpus)
                shutil.rmtree(scratch)
                if our_ids != their_ids:
                    raise SystemExit(f"{name}: the ids differ.")
                ratios.append(theirs / ours)
                print(
                    f"{name}, {megabytes:.0f} MB: Sarto {ours:.1f} s ({megabytes / ours:.1f} MB/s), "
                    f"datasets.map {theirs:.1f} s ({megabytes / theirs:.1f} MB/s), ids identical",
                    flush=True,
                )
            print(f"{name}: {statistics.median(ratios):.1f}x ({min(ratios):.1f} to {max(ratios):.1f})")


if __name__ == "__main__":
    main()
