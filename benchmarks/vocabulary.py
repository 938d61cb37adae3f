"""Add BureauBERTo's 8,305 terms to real encoders, trim them or start them anew, and check the results.

    SARTO_DATA=... python -m benchmarks.vocabulary [--changes vocab trim scratch]

The stages check their own output. These checks are apart from it, through stock transformers.
"""

import argparse
import hashlib
import json
import os
import shutil
import tempfile
import time
from itertools import islice
from pathlib import Path
from typing import Any

from transformers import AutoModelForMaskedLM, AutoTokenizer
from transformers.utils import logging

from benchmarks.old_camembert import write_old_camembert
from sarto.configs.records import read_record
from sarto.configs.schema.corpus import Corpus
from sarto.corpus.shards.folder import TextCorpus, open_corpus
from sarto.corpus.shards.sources import survey
from sarto.jobs.encoders.loading import load_tokenizer
from sarto.jobs.runtime.context import Context
from sarto.jobs.stages.base import fetch
from sarto.jobs.stages.kinds import KINDS

HUB = {
    "mbert": "google-bert/bert-base-multilingual-cased",
    "xlm-r": "FacebookAI/xlm-roberta-base",
    "roberta": "FacebookAI/roberta-base",
    "modernbert": "answerdotai/ModernBERT-base",
    "albert": "albert/albert-base-v2",
    "mpnet": "sentence-transformers/all-mpnet-base-v2",
}
SHAPED = ("umberto-unigram", "umberto-bpe")
DOMAINS = ("pa", "banking", "insurance")

Figures = dict[str, Any]


def run_stage(kind: str, settings: dict[str, Any], inputs: dict[str, Path], scratch: Path) -> Path:
    context = Context(scratch.name, KINDS[kind].settings(**settings), inputs, scratch)
    context.out.mkdir(parents=True)
    KINDS[kind].run(context)
    return context.out


def make_base(name: str, data: Path, corpus: TextCorpus, folder: Path) -> Path:
    if name in HUB:
        return fetch(HUB[name])
    # UmBERTo's pieces come from general text. Pieces learnt on all of the corpus would hold its terms
    # already, so they are learnt on news, speeches and a few legal sentences. Those are too few for 32,000
    # pieces, and comments in other languages make up the rest.
    blocks = (
        block for file in sorted((data / "kind").glob("*.tsv")) for block in file.read_text().split("\n\n")
    )
    texts = [" ".join(line.split("\t")[0] for line in block.splitlines()) for block in blocks]
    texts += islice(corpus.sentences(), 0, None, 100)
    for file in sorted((data / "dravidian").glob("[km]*train*")):
        texts += (line.split("\t")[0] for line in file.read_text().splitlines())
    return write_old_camembert(folder, texts, name.removeprefix("umberto-"), 32000)


def verify(base: Path, out: Path, report: dict[str, Any], held_out: list[str]) -> dict[str, int]:
    old, new = load_tokenizer(base), AutoTokenizer.from_pretrained(out)
    vocabulary = new.get_vocab()
    decoded = [tokenizer.batch_decode(tokenizer(held_out).input_ids) for tokenizer in (old, new)]
    return {
        "tokens_gained": len(new) - len(old),
        "old_ids_changed": sum(vocabulary.get(token) != id_ for token, id_ in old.get_vocab().items()),
        "terms_not_one_token": sum(
            new.encode(f"a {term['word']}, b").count(term["id"]) != 1 for term in report["terms"]
        ),
        "sentences_decoded_differently": sum(a != b for a, b in zip(*decoded, strict=True)),
        "parameters_loaded": AutoModelForMaskedLM.from_pretrained(out).num_parameters(),
    }


def vocab(inputs: dict[str, Path], scratch: Path, options: argparse.Namespace) -> tuple[Figures, bool]:
    out = run_stage("vocab", {"corpus": "italian", "new_terms": options.new_terms}, inputs, scratch)
    report = read_record(out / "new_terms.json")
    checks = verify(inputs["encoder"], out, report, list(open_corpus(inputs["corpus"]).sentences("held_out")))
    shown = ("model", "added", "shortfall", "tokens", "parameters", "checked", "domains", "overlap")
    figures = {key: report[key] for key in (*shown, "exclusive")} | checks
    figures["tokens_per_word"] = report["tokens_per_word"]["all"]
    figures["first_terms"] = " ".join(term["word"] for term in report["terms"][: options.show])
    return figures, list(checks.values()) == [options.new_terms, 0, 0, 0, report["parameters"]["after"]]


def trim(inputs: dict[str, Path], scratch: Path, options: argparse.Namespace) -> tuple[Figures, bool]:
    """Kannada comments stand for the text that it was not trimmed for."""
    out = run_stage("trim", {"corpus": "italian"}, inputs | {"corpus.0": inputs["corpus"]}, scratch)
    old, new = load_tokenizer(inputs["encoder"]), AutoTokenizer.from_pretrained(out)
    own = list(islice(open_corpus(inputs["corpus"]).sentences(), 0, None, 20))
    other = (options.data / "dravidian/kannada_offensive_dev.csv").read_text().splitlines()
    then, now = old(own), new(own)
    decoded = [tokenizer.batch_decode(tokenizer(other).input_ids) for tokenizer in (old, new)]
    faults = {
        "split_differently": sum(then.tokens(row) != now.tokens(row) for row in range(len(own))),
        "others_decoded_differently": sum(a != b for a, b in zip(*decoded, strict=True)),
    }
    counts = {"compared": len(own), "others": len(other)}
    return read_record(out / "trim.json") | counts | faults, not any(faults.values())


def from_scratch(inputs: dict[str, Path], scratch: Path, _: argparse.Namespace) -> tuple[Figures, bool]:
    out = run_stage("from_scratch", {"corpus": "italian", "vocab_size": 16000}, inputs, scratch)
    report, model = read_record(out / "scratch.json"), AutoModelForMaskedLM.from_pretrained(out)
    digest = hashlib.sha256((out / "tokenizer.json").read_bytes()).hexdigest()[:12]
    whole = len(AutoTokenizer.from_pretrained(out)) == model.config.vocab_size == report["tokens"]["after"]
    return report | {"tokenizer_digest": digest}, whole


CHANGES = {"vocab": vocab, "trim": trim, "scratch": from_scratch}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=os.environ.get("SARTO_DATA"))
    parser.add_argument("--encoders", nargs="+", choices=[*HUB, *SHAPED], default=[*HUB, *SHAPED])
    parser.add_argument("--changes", nargs="+", choices=CHANGES, default=["vocab"])
    parser.add_argument("--new-terms", type=int, default=8305)
    parser.add_argument("--show", type=int, default=20, help="how many of the terms to print")
    options = parser.parse_args()
    if options.data is None:
        parser.error("set SARTO_DATA or --data to the folder that holds the real data")
    logging.set_verbosity_error()

    failed = []
    with tempfile.TemporaryDirectory() as temporary:
        root = Path(temporary)
        domains = {name: str(options.data.resolve() / "italian" / name) for name in DOMAINS}
        source = Corpus.model_validate({"domains": domains, "held_out": 0.05, "repair_accents": True})
        settings = {**source.model_dump(mode="json"), "fingerprint": survey(source).fingerprint}
        inputs = {"corpus": run_stage("shard", settings, {}, root / "shard")}
        if "vocab" in options.changes:
            inputs["terms"] = run_stage("terms", {}, inputs, root / "terms")
        for name in options.encoders:
            base = make_base(name, options.data, open_corpus(inputs["corpus"]), root / name / "base")
            for change in options.changes:
                started = time.process_time()
                figures, passed = CHANGES[change](inputs | {"encoder": base}, root / name / change, options)
                figures["cpu_seconds_with_checks"] = round(time.process_time() - started, 1)
                print(json.dumps({"encoder": name, **figures}, ensure_ascii=False), flush=True)
                failed += [f"{name} ({change})"] * (not passed)
            shutil.rmtree(root / name)
    if failed:
        raise SystemExit(f"A check failed for: {', '.join(failed)}")


if __name__ == "__main__":
    main()
