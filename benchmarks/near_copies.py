"""How many planted near copies `near_duplicates` finds in real Italian text, and what else it removes.

    SARTO_DATA=... python -m benchmarks.near_copies

Similarities are exact, and worked out here with Python's sets.
"""

import json
import random
import re
import tempfile
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from benchmarks.grown_corpus import italian_folder
from sarto.configs.schema.corpus import Corpus
from sarto.corpus.pool import Pool
from sarto.corpus.shards.folder import TextCorpus, open_corpus
from sarto.corpus.shards.sharding import shard_corpus
from sarto.corpus.shards.sources import survey
from sarto.jobs.runtime.monitor import Monitor

UNRELATED = 0.5
"""A text is unrelated if it is less similar than this to every other."""


@dataclass(frozen=True)
class Outcome:
    planted: Counter[float]
    found: Counter[float]
    """Both by similarity."""
    unrelated_bytes: int
    removed_bytes: int


def shingles(text: str) -> set[int]:
    words = re.findall(r"\w+", text.lower())
    return set(map(hash, zip(*(words[step:] for step in range(5)), strict=False)))


def similarity(a: set[int], b: set[int]) -> float:
    return len(a & b) / len(a | b)


def nearest(texts: Sequence[str]) -> list[float]:
    """Each text's greatest similarity to another."""
    sets, holders = list(map(shingles, texts)), defaultdict(list)
    best = [0.0] * len(texts)
    for number, own in enumerate(sets):
        for other, shared in Counter(other for gram in own for other in holders[gram]).items():
            value = shared / (len(own) + len(sets[other]) - shared)
            best[number], best[other] = max(best[number], value), max(best[other], value)
        for gram in own:
            holders[gram].append(number)
    return best


def near_copy(text: str, target: float, draw: random.Random) -> str | None:
    """The text with words replaced until its similarity is within 0.01 of `target`, if it comes to that."""
    words, original = text.split(" "), shingles(text)
    for place in draw.sample(range(len(words)), len(words)):
        words[place] = f"nuovo{draw.randrange(10**9)}"
        if (value := similarity(original, shingles(" ".join(words)))) <= target + 0.01:
            return " ".join(words) if value >= target - 0.01 else None
    return None


def build(folder: Path, domains: dict[str, Sequence[str]], **settings: object) -> TextCorpus:
    """Each text is a document."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, texts in domains.items():
        (folder / f"{name}.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    files = {name: str(folder / f"{name}.jsonl") for name in domains}
    corpus = Corpus.model_validate({"domains": files, **settings})
    shard_corpus(corpus, survey(corpus).fingerprint, folder, Pool(Monitor()))
    return open_corpus(folder / "out")


def measure(texts: Sequence[str], targets: Sequence[float], copies: int, folder: Path) -> Outcome:
    """Plant so many copies at each similarity, each of another text, after all the texts."""
    draw = random.Random(0)
    unrelated = [number for number, value in enumerate(nearest(texts)) if value < UNRELATED]
    sources = [texts[number] for number in unrelated if 50 <= len(texts[number].split()) <= 600]
    unused = iter(draw.sample(sources, len(sources)))
    planted = [
        (target, copy)
        for target in targets
        for copy in islice(filter(None, (near_copy(text, target, draw) for text in unused)), copies)
    ]
    documents = {"all": [*texts, *(copy for _, copy in planted)]}
    # With exact duplicates left in, a document is either whole or gone.
    corpus = build(folder, documents, near_duplicates=0.8, deduplicate=False, held_out=0)
    left = {
        row for shard in corpus.shards() for batch in shard.batches() for row in batch["document"].to_pylist()
    }
    return Outcome(
        Counter(target for target, _ in planted),
        Counter(target for row, (target, _) in enumerate(planted, len(texts)) if row not in left),
        sum(len(texts[number].encode()) for number in unrelated),
        sum(len(texts[number].encode()) for number in unrelated if number not in left),
    )


def real_lines(folder: Path) -> list[str]:
    lines = (line for path in sorted(folder.rglob("*.txt")) for line in path.read_text().split("\n"))
    return [line for line in lines if shingles(line)]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        outcome = measure(real_lines(italian_folder()), (0.9, 0.85, 0.8, 0.7), 1000, Path(folder))
    for target, planted in outcome.planted.items():
        print(f"Similarity {target}: {outcome.found[target]:,} of {planted:,} planted copies removed")
    print(f"Unrelated text: {outcome.removed_bytes:,} of {outcome.unrelated_bytes:,} bytes removed")


if __name__ == "__main__":
    main()
