import csv
import io
import json
from contextlib import suppress

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from sarto.configs.errors import InputError
from sarto.configs.schema.reading import Reading
from sarto.corpus.readers import Notes, read_documents, read_rows, read_tagged, source
from tests.corpus.readers.parts import parts_of

seeded = settings(
    derandomize=True, database=None, deadline=None, max_examples=120, suppress_health_check=list(HealthCheck)
)
LABELS = ["pos", "neg", "2"]
ENCODINGS = st.sampled_from(["utf-8", "utf-8-sig", "utf-16"])
LINE_ENDS = st.sampled_from(["\n", "\r\n", "\r"])


def texts(*extra):
    pieces = ["a", "bc", "è", "ಕ", "😀", "\u200d", "NA", "0", " ", '"', '"', "'", "pos", *extra]
    return st.lists(st.sampled_from(pieces), min_size=1, max_size=6).map("".join).map(str.strip).filter(bool)


def tables(*extra):
    return st.lists(st.tuples(texts(*extra), st.sampled_from(LABELS)), min_size=1, max_size=8)


def pairs(path, **reading):
    return [row[:2] for row in read_rows(path, Reading(**reading), True)]


@seeded
@given(
    tables(",", ";", "\t", "\n"),
    st.sampled_from(",;\t"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.booleans(),
    ENCODINGS,
    LINE_ENDS,
)
def test_standard_csv_is_read_back_or_the_doubt_is_reported(
    write, rows, delimiter, quoting, flip, encoding, end
):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, quoting=quoting, lineterminator="\n")
    writer.writerows(row[::-1] if flip else row for row in [("text", "label"), *rows])
    path = write(text.getvalue().replace("\n", end).encode(encoding))
    assert pairs(path, quoting=True) == rows
    notes = Notes()
    try:
        found = [row[:2] for row in read_rows(path, Reading(), True, notes)]
    except InputError as error:
        found, notes.others = None, [str(error)]
    if found != rows:
        # Only such a text gives the same bytes as two rows with stray quotes.
        assert any(delimiter in text and "\n" in text for text, _ in rows)
        assert any("quot" in message for message in notes.warnings)


@seeded
@given(tables(",", ";"), st.booleans(), LINE_ENDS)
def test_stray_quotes_never_change_the_number_or_labels_of_rows(write, rows, trailing, end):
    path = write("".join("\t".join(row) + "\t" * trailing + end for row in [("text", "label"), *rows]))
    assert pairs(path, quoting=False) == rows
    try:
        found = [label for _, label in pairs(path)]
    except InputError as error:
        found = str(error)
    assert found == [label for _, label in rows] or "`quoting" in found


@seeded
@given(tables("\n", "\\", "]", "}"), st.sampled_from([None, 1]), st.booleans(), st.integers(1, 40))
def test_json_is_read_alike_wherever_its_chunks_end(write, monkeypatch, rows, indent, listed, chunk):
    monkeypatch.setattr(source, "CHUNK_CHARS", chunk)
    records = [{"text": text, "label": label, "score": [1.5, True, None]} for text, label in rows]
    content = "\n".join(json.dumps(value, indent=indent) for value in ([records] if listed else records))
    assert pairs(write(content, "data.json")) == rows


@seeded
@given(st.lists(texts(",", "\n"), min_size=1), ENCODINGS, LINE_ENDS, st.integers(1, 50), st.integers(1, 20))
def test_the_parts_of_a_text_add_up_to_it(write, monkeypatch, lines, encoding, end, target, chunk):
    monkeypatch.setattr(source, "CHUNK_CHARS", chunk)
    text = "\n".join(lines)
    parts = parts_of(write(text.replace("\n", end).encode(encoding), "a.txt"), Reading(), target)
    pieces = [piece for part in parts for _, piece in read_documents(part, Reading())]
    assert "".join(pieces) == text
    assert all(piece.endswith("\n") for piece in pieces[:-1])


@seeded
@given(st.lists(st.lists(texts("#", ","), min_size=1, max_size=5), min_size=1, max_size=5), LINE_ENDS)
def test_conll_keeps_every_token(write, sentences, end):
    lines = [line for tokens in sentences for line in [*(f"{token}\tB-X" for token in tokens), ""]]
    found = [sentence.tokens for sentence in read_tagged(write(end.join(lines), "a.conll"), Reading(), True)]
    # A spreadsheet writes the token " as four.
    assert found == [['"' if token == '""""' else token for token in tokens] for tokens in sentences]


FRAGMENTS = [
    *(bytes([byte]) for byte in b'\t\n\r ,;"#[]{}:\\\x00\xe8a1O'),
    *(b"text", b"label", b"id", b"B-X", b'{"text":', b'{"tokens":[', b"null", b"\xff\xfe", b"\xef\xbb\xbf"),
    *(b"\x1f\x8b", b"PAR1\x15", b"PK\x03\x04", b"\xff\xff\xff\xff", b"%PDF-", b"sep=", b"-DOCSTART-"),
]


@settings(seeded, max_examples=300)
@given(
    st.lists(st.sampled_from(FRAGMENTS), max_size=20).map(b"".join),
    st.sampled_from(["a.csv", "a.txt", "a.json", "a.conll"]),
    st.sampled_from([True, False, None]),
    st.sampled_from([{}, {}, {"header": True}, {"columns": {"text": 2}}, {"columns": {"label": "label"}}]),
)
def test_any_bytes_give_rows_or_an_input_error(write, content, name, labelled, options):
    path, reading = write(content, name), Reading(**options)
    with suppress(InputError):
        assert all(row.label or not labelled for row in read_rows(path, reading, labelled))
    with suppress(InputError):
        assert all(
            s.tags is None or len(s.tags) == len(s.tokens) for s in read_tagged(path, reading, labelled)
        )
    with suppress(InputError):
        assert all(text for part in parts_of(path, reading, 5) for _, text in read_documents(part, reading))
