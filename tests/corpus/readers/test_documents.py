import gzip
import io
import os
import pickle
import subprocess
import sys

import docx
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pypdf import PdfWriter
from pypdf.generic import ContentStream, DictionaryObject, NameObject

from sarto.configs.errors import InputError
from sarto.configs.schema.reading import Reading
from sarto.corpus.readers import Notes, Unreadable, check_corpus, list_files, read_documents
from tests.corpus.readers.parts import parts_of

TEXT = 'Comment, please\nPerché sì, "no\n\nfine\ttab\n'


def documents(path, target=1 << 30, notes=None, **settings):
    reading, found = Reading(**settings), {}
    for part in pickle.loads(pickle.dumps(parts_of(path, reading, target))):
        for number, text in read_documents(part, reading, notes):
            found[number] = found.get(number, "") + text
    return list(found.values())


def pdf(*pages):
    def dictionary(**entries):
        return DictionaryObject({NameObject(f"/{name}"): value for name, value in entries.items()})

    writer, file = PdfWriter(), io.BytesIO()
    font = dictionary(
        Type=NameObject("/Font"), Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica")
    )
    for text in pages:
        page, content = writer.add_blank_page(200, 200), ContentStream(None, None)
        page[NameObject("/Resources")] = dictionary(Font=dictionary(F=font))
        content.set_data(f"BT /F 12 Tf 10 100 Td ({text}) Tj ET".encode())
        page.replace_contents(content)
    writer.write(file)
    return file.getvalue()


@pytest.mark.parametrize("target", [1, 20, 1000])
@pytest.mark.parametrize(
    "content",
    [
        TEXT,
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.replace("\n", "\r\n").encode("cp1252"),
        TEXT.replace("\n", "\r"),
        gzip.compress(TEXT[:9].encode(), mtime=0) + gzip.compress(TEXT[9:].encode(), mtime=0),
        b"".join(pa.compress(half.encode(), "zstd", asbytes=True) for half in (TEXT[:9], TEXT[9:])),
    ],
)
def test_a_text_file_is_one_document_however_it_is_split(write, content, target):
    assert documents(write(content, "law.txt"), target) == [TEXT]


def test_a_long_document_comes_in_pieces_that_end_at_line_ends(write):
    text = "".join(f"riga è {n}\n" for n in range(300_000))
    parts = parts_of(write(text, "law.txt"), Reading(), 3_000_000)
    pieces = [piece for part in parts for _, piece in read_documents(part, Reading())]
    assert len(pieces) > len(parts) == 2
    assert all(piece.endswith("\n") and len(piece) < 2 << 20 for piece in pieces)
    assert "".join(pieces) == text


def test_a_bad_byte_in_a_later_part_is_found_on_its_line_of_the_file(write):
    with pytest.raises(InputError, match="line 50001: a byte"):
        documents(write("è una riga\n".encode() * 50_000 + b"\xe8\n", "law.txt"), 100_000)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", '{"text": "a\\r\\nb", "url": "x"}\n{"text": "c"}\n'),
        ("a.jsonl.gz", gzip.compress(b'{"content": "a\\nb"}\n{"content": "c"}\n', mtime=0)),
        ("a.csv", 'url;text\nx;"a\nb"\ny;c\n'),
        ("a.txt", 'id\ttext\n1\t"a\nb"\n2\tc\n'),
    ],
)
def test_each_row_of_a_table_is_a_document(write, name, content):
    assert documents(write(content, name), target=5) == ["a\nb", "c"]


def test_a_parquet_corpus_takes_the_named_column(tmp_path):
    pq.write_table(pa.table({"title": ["t"], "act": ["a"]}), tmp_path / "a.parquet")
    assert documents(tmp_path / "a.parquet", columns={"text": "act"}) == ["a"]


def test_a_pdf_gives_its_text_and_reports_pages_without_any(write):
    notes = Notes()
    assert documents(write(pdf("Art. 1", "", "Art. 2"), "act.pdf"), notes=notes) == ["Art. 1\nArt. 2"]
    assert "page 2: no text" in notes.warnings[0]


def test_a_word_document_gives_its_paragraphs_and_tables_in_order(tmp_path):
    document = docx.Document()
    document.add_paragraph("Art. 1\tOggetto").add_run(" è")
    document.add_table(1, 1).cell(0, 0).text = "cella"
    document.add_paragraph("Fine")
    document.save(tmp_path / "act.docx")
    assert documents(tmp_path / "act.docx") == ["Art. 1\tOggetto è\ncella\nFine"]


@pytest.mark.parametrize(
    ("content", "reason"),
    [(pdf(""), "scan"), (pdf("a")[:200], "damaged"), (bytes(range(256)) * 9, "not text")],
)
def test_a_file_without_text_is_unreadable_with_a_reason(write, content, reason):
    with pytest.raises(Unreadable) as raised:
        documents(write(content, "act"), target=10)
    assert reason in pickle.loads(pickle.dumps(raised.value)).reason


def test_a_missing_extra_is_an_error_and_not_a_skipped_file(write, monkeypatch):
    path = write(pdf("a"), "act.pdf")
    monkeypatch.setitem(sys.modules, "pypdf", None)
    with pytest.raises(InputError, match=r"sarto\[documents\]") as raised:
        documents(path)
    assert not isinstance(raised.value, Unreadable)


def test_a_folder_is_listed_in_order_with_the_reason_for_each_file_left_out(write, tmp_path):
    for name in ("b.txt", "sub/a.JSONL.gz", "law.952.1", "logo.png", ".DS_Store", "README.md", "~$act.docx"):
        write("x", f"text [1]/{name}")
    root = write("", "text [1]/empty.txt").parent
    (root / "sub/loop").symlink_to(root)
    (root / "gone.txt").symlink_to(tmp_path / "absent")
    os.mkfifo(root / "pipe.txt")
    listing = list_files([root, root / "**/*.txt"])
    assert [(file.name, file.size) for file in listing.files] == [
        ("b.txt", 1),
        ("law.952.1", 1),
        ("sub/a.JSONL.gz", 1),
    ]
    assert {file["name"]: file["reason"] for file in listing.skipped} == {
        ".DS_Store": "hidden",
        "README.md": "a README or licence file",
        "empty.txt": "empty",
        "gone.txt": "a broken link",
        "logo.png": ".png files are read only when named, as in *.png",
        "pipe.txt": "not a regular file",
        "sub/loop": "a link to a folder above it",
        "~$act.docx": "hidden",
    }


def test_names_stay_apart_and_survive_a_move(write, tmp_path):
    for name in ("old/a/x.dat", "old/b/x.dat"):
        write("x", name)
    before = list_files([tmp_path / "old/a/*.dat", tmp_path / "old/b/x.dat"]).files
    (tmp_path / "old").rename(tmp_path / "new")
    after = list_files([tmp_path / "new/a/*.dat", tmp_path / "new/b/x.dat"]).files
    assert [file.name for file in before] == ["a/x.dat", "b/x.dat"]
    assert [file[1:] for file in before] == [file[1:] for file in after]


@pytest.mark.parametrize("pattern", ["absent", "*.txt", "."])
def test_a_pattern_that_yields_nothing_is_an_error(write, tmp_path, pattern):
    write("x", "logo.png")
    with pytest.raises(InputError, match="no readable files"):
        list_files([tmp_path / pattern])


def test_the_sample_covers_every_type_of_file(write, tmp_path):
    for number in range(100):
        write("text", f"{number}.txt")
    write(pdf(""), "50.pdf")
    (warning,) = check_corpus(list_files([tmp_path]).files, Reading())
    assert "50.pdf: will be skipped" in warning
    write('{"a": "x", "b": "y", "c": "z"}', "51.jsonl")
    with pytest.raises(InputError, match=r"51\.jsonl.*`columns\.text`"):
        check_corpus(list_files([tmp_path]).files, Reading())
    with pytest.raises(InputError, match="None of the files holds any text"):
        check_corpus(list_files([tmp_path / "*.pdf"]).files, Reading())


def test_listing_loads_no_format_library():
    libraries = {"pyarrow", "numpy", "charset_normalizer", "openpyxl"}
    code = f"import sys, sarto.corpus.readers; print({libraries} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
