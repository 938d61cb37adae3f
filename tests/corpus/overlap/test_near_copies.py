import random
from contextlib import suppress

import pytest

from benchmarks.near_copies import build, measure, near_copy, real_lines, shingles, similarity
from sarto.configs.records import read_record
from sarto.corpus.overlap import near_copies
from sarto.corpus.records import SPLITS
from sarto.corpus.shards import staging
from sarto.corpus.shards.folder import open_corpus
from sarto.jobs.runtime.monitor import Interrupted
from sarto.jobs.stages.shard import KIND
from sarto.slurm.in_job.allocation import Allocation
from tests.jobs.stages.test_shard import contents, context_for, record_of
from tests.monitors import StopsAfter

draw = random.Random(0)


def sentence(words=16):
    return " ".join(f"parola{int(3000 ** draw.random())}" for _ in range(words)).capitalize() + "."


def prose(sentences, between=" "):
    return between.join(sentence() for _ in range(sentences))


def edited(text):
    """One word of the first sentence is changed, which leaves that sentence unlike what it was."""
    words = text.split(" ")
    return " ".join([*words[:8], f"nuovo{draw.randrange(10**9)}", *words[9:]])


@pytest.fixture(autouse=True)
def _small_steps(monkeypatch):
    monkeypatch.setattr(staging, "shard_bytes", lambda total: 30_000)
    monkeypatch.setattr(near_copies, "KEYS_AT_ONCE", 9000)
    monkeypatch.setattr(near_copies, "_COMPARED_AT_ONCE", 500)


def assert_on_target(outcome):
    assert outcome.found[0.9] >= 0.95 * outcome.planted[0.9] >= 190
    assert outcome.found[0.5] <= 0.01 * outcome.planted[0.5]
    assert outcome.removed_bytes < 0.001 * outcome.unrelated_bytes


def test_copies_at_nine_tenths_go_and_texts_that_share_a_heading_stay(tmp_path):
    heading = prose(3)
    assert_on_target(
        measure([f"{heading * (n % 4 == 0)} {prose(6)}" for n in range(600)], (0.9, 0.5), 200, tmp_path)
    )


@pytest.mark.slow
def test_the_same_in_real_text(real_data, tmp_path):
    assert_on_target(measure(real_lines(real_data / "italian" / "banking"), (0.9, 0.5), 200, tmp_path))


def test_a_line_a_paragraph_and_a_document_go_and_what_surrounds_them_stays(tmp_path):
    line, paragraph, document = prose(12), prose(12, "\n"), prose(12, "\n\n")
    before, after = [prose(20), prose(20)], [prose(20), prose(20)]
    first = [f"{line}\n{prose(20)}", f"{prose(20)}\n\n{paragraph}", document, f"Titolo\n{prose(30)}"]
    second = [
        f"{before[0]}\n{edited(line)}\n{after[0]}",
        f"{before[1]}\n\n{edited(paragraph)}\n\n{after[1]}",
        edited(document),
    ]
    corpus = build(tmp_path, {"a": first, "b": second}, near_duplicates=True, held_out=0)
    assert " ".join(corpus.sentences("train", "a")).split() == " ".join(first).split()
    assert " ".join(corpus.sentences("train", "b")) == " ".join([before[0], after[0], before[1], after[1]])
    figures = record_of(corpus)["domains"]["b"]
    assert (figures["near_duplicates"], figures["duplicates"]) == (3, 33)
    examples = read_record(corpus.folder / "record/removed.json")["domains"]["b"]["near_duplicates"]
    assert [("nuovo" in each["text"], each["like"][:99]) for each in examples] == [
        (True, text[:99]) for text in (line, paragraph, document)
    ]


def test_a_sentence_is_not_lost_because_its_first_copy_was_in_a_removed_passage(tmp_path):
    text, extra = prose(20), sentence()
    corpus = build(
        tmp_path, {"a": [text, f"{text} {extra}", f"{prose(9)} {extra}"]}, near_duplicates=0.8, held_out=0
    )
    assert list(corpus.sentences()).count(extra) == 1


@pytest.fixture(scope="module")
def templates(tmp_path_factory):
    """Files in which long sentences recur with a word changed, and some lines too."""
    folder = tmp_path_factory.mktemp("templates")
    long, lines = [sentence(100) for _ in range(60)], [prose(10) for _ in range(20)]
    copies = [near_copy(text, 0.9, draw) or text for text in long]
    texts = [*(f"{prose(9)} {text}" for text in long + copies), *lines, *map(edited, lines), *lines]
    for number, text in enumerate(texts):
        (folder / f"{number:03}.txt").write_text(text)
    return folder


@pytest.mark.parametrize("deduplicate", [True, False])
def test_held_out_text_has_no_near_copy_in_training(templates, tmp_path, deduplicate):
    def leaks(name, **settings):
        KIND.run(
            context_for(tmp_path / name, {"a": templates}, held_out=0.3, deduplicate=deduplicate, **settings)
        )
        corpus = open_corpus(tmp_path / name / "out")
        train, held_out = (list(map(shingles, corpus.sentences(split))) for split in SPLITS)
        assert 0.25 < len(held_out) / (len(train) + len(held_out)) < 0.35
        return sum(
            any(not own.isdisjoint(other) and similarity(own, other) > 0.85 for other in train)
            for own in held_out
        )

    assert leaks("off") > 10
    assert leaks("on", near_duplicates=0.8) == 0


@pytest.mark.slow
def test_any_workers_cores_and_restarts_give_the_same_bytes(templates, tmp_path, monkeypatch):
    def context(name, *more):
        return context_for(tmp_path / name, {"a": templates}, *more, near_duplicates=0.8, held_out=0.1)

    monkeypatch.setattr(near_copies, "_COMPARED_AT_ONCE", 1_000_000)  # As in the workers, which get no patch.
    KIND.run(context("one"))
    for rank in (2, 0):  # The worker of rank 1 never ran.
        KIND.share(context("many", Allocation(rank=rank, ranks=3)))
    shared = {path: path.stat().st_ino for path in (tmp_path / "many").rglob("*.spans")}
    KIND.run(context("many", Allocation(cpus=2)))
    assert shared
    assert all(path.stat().st_ino == inode for path, inode in shared.items())
    stops = 0
    while not (tmp_path / "stopped/out/corpus.json").exists():
        with suppress(Interrupted):
            KIND.run(context("stopped", None, StopsAfter(saves=1)))
        stops += 1
    assert stops > 20
    assert (
        contents(tmp_path / "many/out")
        == contents(tmp_path / "stopped/out")
        == contents(tmp_path / "one/out")
    )
