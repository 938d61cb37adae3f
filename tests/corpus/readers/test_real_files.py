import pytest

from sarto.configs.schema.reading import Reading
from sarto.corpus.readers import (
    Notes,
    list_files,
    looks_tagged,
    read_documents,
    read_rows,
    read_tagged,
)
from tests.corpus.readers.parts import parts_of

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("name", "count", "classes"),
    [
        ("kannada_offensive_train.csv", 6217, 6),
        ("kannada_offensive_dev.csv", 777, 6),
        ("kannada_offensive_test.csv", 778, 0),
        ("mal_full_offensive_train.csv", 16010, 5),
        ("mal_full_offensive_dev.csv", 1999, 5),
        ("mal_full_offensive_test.csv", 2001, 0),
        ("tamil_train_derived.tsv", 34639, 6),
        ("tamil_offensive_full_dev.csv", 4388, 6),
        ("tamil_offensive_full_test.csv", 4392, 0),
    ],
)
def test_the_dravidian_files_are_read_as_they_are(real_data, name, count, classes):
    path, notes = real_data / "dravidian" / name, Notes()
    rows = list(read_rows(path, Reading(), None, notes))
    assert (len(rows), len({row.label for row in rows} - {None})) == (count, classes)
    assert [row.text for row in rows] == [line.split("\t")[0] for line in path.read_text().split("\n")[:-1]]
    assert not notes.warnings
    assert not looks_tagged(path, Reading())


@pytest.mark.parametrize(
    ("name", "sentences", "tokens"),
    [
        ("ADG_train", 5147, 123504),
        ("ADG_dev", 1122, 27128),
        ("WN_train", 10912, 249077),
        ("WN_dev", 2594, 59220),
    ],
)
def test_the_kind_files_are_read_as_they_are(real_data, name, sentences, tokens):
    path = real_data / "kind" / f"{name}.tsv"
    found = list(read_tagged(path, Reading(), True))
    assert (len(found), sum(len(sentence.tokens) for sentence in found)) == (sentences, tokens)
    lines = [f"{token}\t{tag}" for s in found for token, tag in zip(s.tokens, s.tags, strict=True)]
    assert lines == [line for line in path.read_text().split("\n") if line]


def test_the_italian_corpus_is_read_as_it_is(real_data):
    files = list_files([real_data / "italian"]).files
    assert len(files) == 1234
    for file in files:
        parts = parts_of(file.path, Reading(), 200_000)
        text = "".join(piece for part in parts for _, piece in read_documents(part, Reading()))
        assert text == (real_data / "italian" / file.name).read_text()
