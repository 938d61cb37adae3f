import gzip
import itertools
import json
import tracemalloc
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sarto.configs.errors import InputError
from sarto.configs.schema.reading import Reading
from sarto.corpus.readers import limits, read_documents, read_rows, read_tagged
from tests.corpus.readers.parts import parts_of

MIB = 1 << 20


@pytest.fixture
def peak():
    """The most memory that Python has held at once since the test began."""
    tracemalloc.start()
    yield lambda: tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()


def gigabyte(start, repeated):
    """A small gzip file that holds about 1 GiB."""
    return gzip.compress(start, mtime=0) + gzip.compress(repeated * (MIB // len(repeated)), mtime=0) * 1024


@pytest.mark.parametrize(
    ("name", "start", "repeated", "message"),
    [
        ("a.txt.gz", b"one\ntwo\n", b"word ", "line 3: longer than 16,777,216"),
        ("a.csv.gz", b"text,label\n", b"a,", "line 2: longer than 16,777,216"),
        ("a.csv.gz", b'text,label\n"a, b",x\n"open\n', b"a" * 999 + b"\n", "line 3: .* runs past 16,777,216"),
        ("a.jsonl.gz", b'{"text": "a"}\n{"text": "', b"a", "line 2: a record of more than 16,777,216"),
        ("a.json.gz", b'[{"text": ', b"[", "line 1: nested more than 100"),
    ],
)
def test_an_endless_record_is_refused_in_bounded_memory(write, peak, name, start, repeated, message):
    (part,) = parts_of(write(gigabyte(start, repeated), name), Reading(), 1 << 30)
    with pytest.raises(InputError, match=message):
        list(read_documents(part, Reading()))
    assert peak() < 200 * MIB


@pytest.mark.slow
@pytest.mark.parametrize(
    ("start", "repeated"),
    [
        (b"text,label\n", b'"' + b"a, " * 3400 + b'",xyz\n'),
        (b"[", b'{"text": "' + b"a" * 10_200 + b'"},'),
        (b"", b'{"text": "' + b"a" * 10_200 + b'"}\n'),
    ],
)
def test_rows_are_streamed(write, peak, start, repeated):
    rows = read_rows(write(gigabyte(start, repeated), "a.gz"), Reading(), False)
    assert sum(len(row.text) for row in itertools.islice(rows, 4000)) > 38 * MIB
    assert peak() < 25 * MIB


def test_a_record_at_each_limit_is_read_and_one_past_it_is_not(write):
    def nested(depth):
        return write('{"text": "a", "x": ' + "[" * (depth - 1) + "]" * (depth - 1) + "}", "a.jsonl")

    def line(length):
        return write("a" * length + "\n", "a.txt")

    for make, limit in ((nested, limits.NESTING), (line, limits.RECORD_CHARS)):
        assert len(list(read_rows(make(limit), Reading()))) == 1
        with pytest.raises(InputError, match="the limit"):
            list(read_rows(make(limit + 1), Reading()))


def test_a_table_has_a_bounded_width(write):
    with pytest.raises(InputError, match="line 1: more than 20,000 columns"):
        list(read_rows(write("a\t" * 30_000), Reading()))


def test_a_sentence_has_a_bounded_length(write):
    tokens = ["a"] * (limits.SENTENCE_TOKENS + 1)
    for content in ("a\tO\n\n" + "a\tO\n" * len(tokens), json.dumps({"tokens": tokens})):
        with pytest.raises(InputError, match="100,000 tokens"):
            list(read_tagged(write(content), Reading()))


def test_stray_quotes_are_not_tolerated_without_end(write):
    with pytest.raises(InputError, match="`quoting: false`"):
        list(read_rows(write('text,label\n"a, b",x\n' + 'a","b\n' * 3000), Reading()))


def test_a_workbook_that_unzips_past_the_limit_is_not_opened(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "UNPACKED_BYTES", MIB)
    with zipfile.ZipFile(tmp_path / "a.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/workbook.xml", bytes(MIB + 1))
    with pytest.raises(InputError, match="unzips to more than 1 MiB"):
        list(read_rows(tmp_path / "a.xlsx", Reading()))


@pytest.mark.parametrize(("length", "place"), [(1001, "row 1"), (5000, "row group 1")])
def test_a_parquet_text_past_the_limit_is_refused(tmp_path, monkeypatch, length, place):
    monkeypatch.setattr(limits, "RECORD_CHARS", 1000)
    pq.write_table(pa.table({"text": ["a" * length]}), tmp_path / "a.parquet", write_statistics=False)
    with pytest.raises(InputError, match=f"{place}: a text of more than"):
        list(read_rows(tmp_path / "a.parquet", Reading()))
