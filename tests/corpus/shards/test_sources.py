import os
import shutil
import subprocess
import sys

import pytest

from sarto.configs.errors import InputError
from sarto.configs.schema.corpus import Corpus
from sarto.corpus.shards import sources
from sarto.corpus.shards.sources import survey
from sarto.jobs.stages.shard import KIND, ShardSettings


def fingerprint(**domains):
    return survey(Corpus(domains={name: str(path) for name, path in domains.items()})).fingerprint


@pytest.fixture
def text(tmp_path):
    (tmp_path / "text").mkdir()
    (tmp_path / "text" / "a.txt").write_text("Una frase.")
    return tmp_path / "text"


def test_a_small_corpus_counts_by_content_wherever_it_is(text, tmp_path):
    before = fingerprint(pa=text)
    copy = shutil.copytree(text, tmp_path / "copy")
    os.utime(copy / "a.txt", (1, 1))
    assert fingerprint(pa=copy) == before != fingerprint(other=copy)
    assert fingerprint(a=text, b=copy) == fingerprint(b=copy, a=text)
    (copy / "a.txt").write_text("Una frasi.")
    assert fingerprint(pa=copy) != before


def test_a_large_corpus_counts_by_sizes_and_times_without_being_read(text, monkeypatch):
    monkeypatch.setattr(sources, "_BY_CONTENT_BYTES", 5)
    os.utime(text / "a.txt", (1, 1))
    before = fingerprint(pa=text)
    (text / "a.txt").write_text("Una frasi.")
    assert fingerprint(pa=text) != before
    os.utime(text / "a.txt", (1, 1))
    assert fingerprint(pa=text) == before


def test_a_missing_empty_or_blank_domain_is_refused_by_name(text):
    with pytest.raises(InputError, match=r"domain banking: .*absent"):
        fingerprint(pa=text, banking=text / "absent")
    (text / "a.txt").write_text("")
    with pytest.raises(InputError, match=r"domain pa: .*a\.txt \(empty\)"):
        fingerprint(pa=text)
    (text / "a.txt").write_text(" \n\n")
    settings = ShardSettings(domains={"pa": str(text)}, fingerprint="")
    with pytest.raises(InputError, match=r"corpora\.acts: domain pa: None of the files holds any text"):
        KIND.check(KIND.stage("shard/acts", settings, {}, labels={"corpus": "acts"}))


def test_the_login_node_loads_neither_arrow_nor_numpy(text):
    code = (
        "import sys; from sarto.corpus.shards.sources import Corpus, survey\n"
        "print(survey(Corpus(domains={'pa': sys.argv[1]})).bytes, {'numpy', 'pyarrow'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code, text], text=True) == "10 set()\n"
