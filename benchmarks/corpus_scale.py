"""Raw files through terms to token shards, at the size of BureauBERTo's corpus.

    SARTO_DATA=... python -m benchmarks.corpus_scale --megabytes 6700 --near-duplicates 0.8

Each stage runs as in a job, in a fresh process. Private memory is what a process holds beside mapped files,
and resident memory includes those. Both are sampled ten times a second in it and in each of its workers.
"""

import argparse
import multiprocessing
import os
import shutil
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
from xopen import xopen

from benchmarks.grown_corpus import grow_corpus, italian_folder
from sarto.configs.records import read_record
from sarto.configs.schema.corpus import Corpus
from sarto.corpus.shards.sources import survey
from sarto.jobs.runtime.context import Context
from sarto.jobs.stages.kinds import KINDS
from sarto.slurm.in_job.allocation import Allocation


def fetch_encoder(name: str) -> Path:
    from huggingface_hub import snapshot_download

    if Path(name).is_dir():
        return Path(name)
    return Path(snapshot_download(name, allow_patterns=["*.json", "*.txt", "*.model", "model.safetensors"]))


def compress(folder: Path) -> Path:
    """Replace a folder's text files with one gzip file."""
    with xopen(folder / "all.txt.gz", "wb", compresslevel=1) as joined:
        for path in sorted(folder.rglob("*.txt")):
            joined.write(path.read_bytes())
            path.unlink()
    return folder / "all.txt.gz"


def _run(context: Context) -> None:
    context.out.mkdir(parents=True)
    KINDS[context.name].run(context)


def measure(context: Context, published: Path) -> float:
    """Run a stage, print its row, and return its seconds."""
    started = time.monotonic()
    cpu_before = sum(os.times()[2:4])
    process = multiprocessing.get_context("spawn").Process(target=_run, args=(context,))
    process.start()
    peak = peak_resident = 0
    while process.is_alive():
        with suppress(psutil.NoSuchProcess):
            stage = psutil.Process(process.pid)
            for each in (stage, *stage.children(recursive=True)):
                memory = each.memory_info()
                peak = max(peak, memory.rss - memory.shared)
                peak_resident = max(peak_resident, memory.rss)
        process.join(0.1)
    if process.exitcode:
        raise SystemExit(f"The {context.name} stage failed.")
    context.out.rename(published)
    shutil.rmtree(context.scratch)
    seconds, cpu = time.monotonic() - started, sum(os.times()[2:4]) - cpu_before
    sizes = [path.stat().st_size for path in published.rglob("*") if path.is_file()]
    output = f"{peak_resident / 1e6:>13.0f}{sum(sizes) / 1e6:>11.0f}{len(sizes):>7}"
    print(f"{context.name:<10}{seconds:>9.1f}{cpu:>9.1f}{peak / 1e6:>12.0f}{output}", flush=True)
    return seconds


def benchmark(options: argparse.Namespace, folder: Path) -> None:
    encoder = fetch_encoder(options.encoder)
    started = time.monotonic()
    size = int(options.megabytes * 1e6)
    domains = grow_corpus(italian_folder(), folder / "text", size, options.files, not options.templates)
    if options.gzip:
        domains = {"all": str(compress(folder / "text"))}
    settings = {"domains": domains, "repair_accents": True, "near_duplicates": options.near_duplicates}
    corpus = Corpus.model_validate(settings)
    sources = survey(corpus)
    files = sum(len(listing.files) for listing in sources.domains.values())
    print(f"Built {sources.bytes / 1e6:,.0f} MB in {files:,} files in {time.monotonic() - started:.0f} s.")
    memory = f"{'private MB':>12}{'resident MB':>13}"
    print(f"{'stage':<10}{'seconds':>9}{'CPU s':>9}{memory}{'output MB':>11}{'files':>7}", flush=True)

    def stage(name: str, settings: dict[str, Any], **inputs: Path) -> float:
        typed = KINDS[name].settings(**settings)
        context = Context(name, typed, inputs, folder / "scratch", Allocation(cpus=options.cpus))
        return measure(context, folder / name)

    seconds = stage("shard", {**corpus.model_dump(mode="json"), "fingerprint": sources.fingerprint})
    text, terms = folder / "shard", folder / "terms"
    seconds += stage("terms", {}, corpus=text)
    if options.new_terms:
        vocab = {"corpus": "grown", "new_terms": options.new_terms}
        seconds += stage("vocab", vocab, encoder=encoder, terms=terms, corpus=text)
        encoder = folder / "vocab"
    seconds += stage("tokenize", {"max_length": 512, "join_sentences": True}, encoder=encoder, corpus=text)
    print(f"{'all':<10}{seconds:>9.1f}  on {options.cpus} cores, {size / 1e6 / seconds:.1f} MB/s\n")

    read = read_record(text / "corpus.json")["domains"]
    for name, domain in read_record(folder / "tokenize" / "tokens.json")["domains"].items():
        print(
            f"{name}: {domain['bytes'] / 1e6:,.0f} MB, {domain['sentences']:,} sentences "
            f"({domain['share']:.1%}), {domain['tokens']:,} tokens, {domain['sequences']:,} sequences; "
            f"{read[name]['duplicates']:,} duplicates and {read[name].get('near_duplicates', 0):,} "
            f"near-duplicates removed, of {read[name]['sentences_read']:,} read"
        )
    print(f"{1 - sum(domain['bytes'] for domain in read.values()) / size:.1%} of the bytes were removed.")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--megabytes", type=float, default=6700)
    parser.add_argument("--files", type=int, default=1000, help="1 gives one file for each domain")
    parser.add_argument("--gzip", action="store_true", help="give all the text as one compressed file")
    parser.add_argument("--near-duplicates", type=float, help="remove them, from this similarity on")
    parser.add_argument("--templates", action="store_true", help="make each line like hundreds of others")
    parser.add_argument("--encoder", default="FacebookAI/xlm-roberta-base", help="a folder or a hub name")
    parser.add_argument("--new-terms", type=int, default=0, help="also add this many terms to the encoder")
    parser.add_argument("--cpus", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument(
        "--keep", type=Path, help="a new folder in which to leave the text and each stage's output"
    )
    options = parser.parse_args()
    if options.keep:
        options.keep.mkdir(parents=True)
        benchmark(options, options.keep.resolve())
    else:
        with tempfile.TemporaryDirectory() as folder:
            benchmark(options, Path(folder))


if __name__ == "__main__":
    main()
