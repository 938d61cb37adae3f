"""A small synthetic corpus with its scored words."""

import random

from benchmarks.ready_corpus import write_corpus
from sarto.corpus.pool import Pool
from sarto.corpus.terms.scored import open_terms
from sarto.corpus.terms.scoring import score_terms
from sarto.jobs.runtime.monitor import Monitor

SHARED = ["delibera", "deliberazione", "Delibera", "attività", "regolamento", "contratto", "vigilanza"]
OWN = {
    "pa": ["protocollo", "assessore", "ordinanza", "urbanistica", "concessione"],
    "bank": ["bonifico", "correntista", "fideiussione"],
}
FUNCTION_WORDS = ["il", "la", "di", "che", "della", "quindi", "per"]


def domain_sentences(domain, count, seed=0):
    draw = random.Random(f"{domain} {seed}")
    words = [*SHARED, *OWN[domain], *FUNCTION_WORDS, "comune", "banca", "legge", "267/2000", "dell'atto"]
    return [
        " ".join(draw.choice(words) + draw.choice(["", "", "", ","]) for _ in range(12)) + "."
        for _ in range(count)
    ]


def scored_corpus(folder, train, held_out=None):
    """`train` and `held_out` are `{domain: sentences}`. Writes `folder/corpus` and `folder/terms`."""
    splits = ({name: [texts] for name, texts in split.items()} for split in (train, held_out or {}))
    (folder / "corpus").mkdir(parents=True)
    corpus = write_corpus(folder / "corpus", *splits)
    (folder / "terms").mkdir()
    score_terms(corpus, folder / "terms", folder / "scratch", Pool(Monitor()))
    return corpus, open_terms(folder / "terms")
