import errno
import gzip
import json
import os
import random
from collections import Counter

import pytest

from sarto.configs.errors import InputError
from sarto.configs.records import read_record
from sarto.configs.schema.corpus import Corpus
from sarto.corpus.records import SPLITS
from sarto.corpus.shards import staging
from sarto.corpus.shards.folder import open_corpus
from sarto.corpus.shards.sources import survey
from sarto.corpus.text import duplicates
from sarto.jobs.runtime.context import Context
from sarto.jobs.runtime.monitor import Monitor
from sarto.jobs.stages.shard import KIND, ShardSettings
from sarto.slurm.in_job.allocation import Allocation


def context_for(scratch, domains, allocation=None, monitor=None, **settings):
    corpus = Corpus(domains={name: str(path) for name, path in domains.items()}, **settings)
    dump = {**corpus.model_dump(mode="json"), "fingerprint": survey(corpus).fingerprint}
    return Context(
        "shard", ShardSettings(**dump), {}, scratch, allocation or Allocation(), monitor or Monitor()
    )


def rows_of(shard):
    return [row for batch in shard.batches() for row in batch.to_pylist()]


def record_of(corpus):
    return read_record(corpus.folder / "corpus.json")


def build(scratch, domains, **settings):
    KIND.run(context_for(scratch, domains, **settings))
    return open_corpus(scratch / "out")


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(autouse=True)
def _small_shards(monkeypatch):
    monkeypatch.setattr(staging, "shard_bytes", lambda total: 16_000)
    monkeypatch.setattr(duplicates, "HASHES_AT_ONCE", 1500)


@pytest.fixture(scope="module")
def text(tmp_path_factory):
    """Many documents, one long file and a table, sharing some sentences; and each domain's sentences."""
    folder, draw = tmp_path_factory.mktemp("text"), random.Random(0)

    def sentences(count):
        return [f"Frase {draw.randrange(6000)} sull'art. 3 del D.Lgs. n. 267/2000." for _ in range(count)]

    documents, long, rows = [sentences(10) for _ in range(120)], sentences(1500), sentences(400)
    (folder / "acts").mkdir()
    for number, document in enumerate(documents):
        (folder / "acts" / f"{number:03}.txt").write_text(" ".join(document))
    (folder / "long.txt").write_text("\n".join(long))
    (folder / "rows.jsonl.gz").write_bytes(
        gzip.compress("\n".join(json.dumps({"text": r}) for r in rows).encode())
    )
    domains = {"acts": folder / "acts", "long": folder / "long.txt", "rows": folder / "rows.jsonl.gz"}
    return domains, {"acts": [s for document in documents for s in document], "long": long, "rows": rows}


def test_the_first_copy_of_every_sentence_is_kept_in_order(text, tmp_path):
    domains, written = text
    corpus, seen = build(tmp_path, domains, held_out=0), set()
    assert len(corpus.shards()) > 8
    for name, sentences in written.items():
        expected = [sentence for sentence in dict.fromkeys(sentences) if sentence not in seen]
        seen.update(expected)
        figures = record_of(corpus)["domains"][name]
        assert list(corpus.sentences("train", name)) == expected
        assert (figures["sentences"], figures["bytes"]) == (len(expected), len("".join(expected)))
        assert figures["duplicates"] == len(sentences) - len(expected) > 0
    assert [record_of(corpus)["domains"][name]["documents"] for name in ("acts", "long")] == [120, 1]
    assert sum(figures["share"] for figures in record_of(corpus)["domains"].values()) == pytest.approx(1)


@pytest.mark.parametrize("deduplicate", [True, False])
def test_held_out_text_shares_no_sentence_with_training(text, tmp_path, deduplicate):
    domains, written = text
    corpus = build(tmp_path, domains, held_out=0.1, deduplicate=deduplicate)
    train, held_out = (Counter(corpus.sentences(split)) for split in SPLITS)
    everything = [sentence for sentences in written.values() for sentence in sentences]
    assert not train.keys() & held_out.keys()
    assert train + held_out == Counter(set(everything) if deduplicate else everything)
    figures = record_of(corpus)["domains"]
    assert [figures[name]["held_out_by"] for name in domains] == ["document", "sentence", "document"]
    assert all(0.09 < each["held_out"]["sentences"] / each["sentences"] < 0.11 for each in figures.values())
    if deduplicate:
        train, held_out = (
            {row["document"] for shard in corpus.shards(split, "acts") for row in rows_of(shard)}
            for split in SPLITS
        )
        assert not train & held_out


@pytest.mark.slow
def test_a_full_disk_at_any_write_costs_only_that_shard(text, tmp_path, monkeypatch):
    build(tmp_path / "calm", text[0])
    left = 0

    def fsync(_):
        nonlocal left
        left -= 1
        if left < 0:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    context = context_for(tmp_path / "troubled", text[0])
    (context.out / "train").mkdir(parents=True)
    (context.out / "train" / ".00000-000.arrow.0a1b2c3d.tmp").write_text("left by a killed writer")
    for attempt in range(100):
        left = attempt % 5
        try:
            KIND.run(context)
            break
        except OSError:
            pass
    assert attempt > 15
    assert contents(context.out) == contents(tmp_path / "calm" / "out")


def test_a_compressed_file_becomes_many_shards_and_resumes_among_them(text, tmp_path, monkeypatch):
    monkeypatch.setattr(staging, "_CHUNK_BYTES", 2000)
    monkeypatch.setattr(staging, "shard_bytes", lambda total: 3000)
    domains = {"rows": text[0]["rows"]}
    corpus = build(tmp_path, domains, held_out=0)
    assert list(corpus.sentences()) == list(dict.fromkeys(text[1]["rows"]))
    first, *_, last = sorted((tmp_path / "staged").glob("*[0-9].arrow"))
    before, inode = last.read_bytes(), first.stat().st_ino
    last.unlink()
    build(tmp_path, domains, held_out=0)
    assert (last.read_bytes(), first.stat().st_ino) == (before, inode)


@pytest.mark.slow
def test_a_compressed_file_is_cleaned_by_several_processes_into_the_same_shards(tmp_path):
    lines = "".join(
        f"Riga {number % 150_000} di un solo grande file di testo compresso.\n" for number in range(180_000)
    )
    (tmp_path / "all.txt.gz").write_bytes(gzip.compress(lines.encode(), 1))
    domains, by_helpers = {"all": tmp_path / "all.txt.gz"}, []

    class Counting(Monitor):
        def saved(self):
            by_helpers.append(len(list((tmp_path / "many").glob("[rd]*/*.json"))) <= 1)

    one = build(tmp_path / "one", domains, sentences="lines")
    KIND.run(context_for(tmp_path / "many", domains, Allocation(cpus=2), Counting(), sentences="lines"))
    assert sum(by_helpers) > 1  # One save is the reading job's own.
    assert contents(tmp_path / "many" / "out") == contents(one.folder)


def test_all_that_is_changed_removed_or_skipped_is_counted(tmp_path):
    folder = tmp_path / "text"
    folder.mkdir()
    (folder / "a.txt").write_text(
        "La citta' e' qui. Va bene.\nLa citta\u0300  è qui. Va bene.\nNo.\n" + "x" * 41
    )
    (folder / "b.txt").write_bytes("Perché è così.".encode("cp1252"))
    (folder / "c.jsonl").write_text('{"text": ""}\n{"text": "Mezza \\ud83d faccia"}')
    (folder / "image.txt").write_bytes(bytes(5000))
    (folder / "photo.png").write_bytes(b"x")
    settings = {"sentences": "lines", "repair_accents": True, "min_chars": 4, "max_chars": 40, "held_out": 0}
    corpus = build(tmp_path, {"pa": folder}, **settings)
    figures = record_of(corpus)["domains"]["pa"]
    assert list(corpus.sentences()) == ["La città è qui. Va bene.", "Perché è così.", "Mezza \ufffd faccia"]
    expected = {"sentences_read": 6, "duplicates": 1, "too_short": 1, "too_long": 1, "files": 3}
    assert figures.items() >= {**expected, "normalized_lines": 1, "repaired_accents": 2}.items()
    assert read_record(corpus.folder / "record/removed.json")["domains"]["pa"] == {
        "too_short": [{"text": "No."}],
        "too_long": [{"text": "x" * 41}],
        "duplicates": [{"text": "La città è qui. Va bene."}],
    }
    assert [file["name"] for file in figures["skipped"]] == ["photo.png", "image.txt"]
    assert figures["warnings"][0].startswith("b.txt: not valid UTF-8")
    assert str(tmp_path) not in json.dumps(record_of(corpus))


def test_wrapped_text_is_joined_before_it_is_split(tmp_path):
    (tmp_path / "a.txt").write_text("Titolo\n\nUna frase che va\na capo. Un'altra.\n")
    corpus = build(tmp_path, {"pa": tmp_path / "a.txt"}, sentences="wrapped", held_out=0)
    assert list(corpus.sentences()) == ["Titolo", "Una frase che va a capo.", "Un'altra."]


@pytest.mark.parametrize(("content", "reason"), [("Una frase.", "1 are duplicates"), (" \n", "Of 0 read")])
def test_a_domain_with_nothing_left_says_why(tmp_path, content, reason):
    (tmp_path / "a.txt").write_text("Una frase.")
    (tmp_path / "b.txt").write_text(content)
    with pytest.raises(InputError, match=f"domain b: no sentence is left.*{reason}"):
        build(tmp_path, {"a": tmp_path / "a.txt", "b": tmp_path / "b.txt"})


@pytest.mark.parametrize("while_reading", [False, True])
def test_files_that_change_after_submission_are_refused(tmp_path, while_reading):
    file = tmp_path / "a.txt"
    file.write_text("Prima.")

    class Meddler(Monitor):
        def progress(self, *_, **__):
            file.write_text("Dopo!!")

    context = context_for(tmp_path, {"pa": file}, monitor=Meddler())
    if not while_reading:
        file.write_text("Dopo!!")
    with pytest.raises(InputError, match="changed since the run was submitted"):
        KIND.run(context)
    file.write_text("Prima.")
    assert list(build(tmp_path, {"pa": file}).sentences()) == ["Prima."]
