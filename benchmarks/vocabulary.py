"""Add BureauBERTo's 8,305 terms to real encoders and to one of UmBERTo's shape, and check the results.

    SARTO_DATA=... python -m benchmarks.vocabulary

The stage checks its own output. These checks are apart from it, through stock transformers.
"""

import argparse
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
}
SHAPED = ("umberto-unigram", "umberto-bpe")
DOMAINS = ("pa", "banking", "insurance")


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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=os.environ.get("SARTO_DATA"))
    parser.add_argument("--encoders", nargs="+", choices=[*HUB, *SHAPED], default=[*HUB, *SHAPED])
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
        inputs["terms"] = run_stage("terms", {}, inputs, root / "terms")
        corpus = open_corpus(inputs["corpus"])
        held_out = list(corpus.sentences("held_out"))

        for name in options.encoders:
            base = make_base(name, options.data, corpus, root / name / "base")
            started = time.process_time()
            settings = {"corpus": "italian", "new_terms": options.new_terms}
            out = run_stage("vocab", settings, {**inputs, "encoder": base}, root / name / "vocab")
            seconds = time.process_time() - started
            report = read_record(out / "new_terms.json")
            checks = verify(base, out, report, held_out)
            shown = ("model", "added", "shortfall", "tokens", "parameters", "checked", "domains", "overlap")
            figures = {key: report[key] for key in (*shown, "exclusive")} | checks
            figures |= {"tokens_per_word": report["tokens_per_word"]["all"], "cpu_seconds": round(seconds, 1)}
            words = " ".join(term["word"] for term in report["terms"][: options.show])
            print(
                json.dumps({"encoder": name, **figures, "first_terms": words}, ensure_ascii=False), flush=True
            )
            if list(checks.values()) != [options.new_terms, 0, 0, 0, report["parameters"]["after"]]:
                failed.append(name)
            shutil.rmtree(root / name)
    if failed:
        raise SystemExit(f"A check failed for: {', '.join(failed)}")


if __name__ == "__main__":
    main()
