import bz2
import gzip
import lzma

import pyarrow as pa
import pytest

from sarto.configs.errors import InputError
from sarto.configs.schema.reading import Reading
from sarto.corpus.readers import Notes, read_rows

ROWS = [("Perché no", "sì"), ("NA", "no"), ("null", "sì"), ("007", "no"), ("Costa 5 €", "no")]
BODY = "".join(f"{text},{label}\n" for text, label in ROWS)
CLEAN = "text,label\n" + BODY


def pairs(path, labelled=True, notes=None, **settings):
    return [(row.text, row.label) for row in read_rows(path, Reading(**settings), labelled, notes)]


FORMS = {
    "clean": CLEAN,
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "excel unicode text": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "windows-1252": CLEAN.encode("cp1252"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "cr cr lf": CLEAN.replace("\n", "\r\r\n"),
    "no last line end": CLEAN.rstrip(),
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "space after commas": CLEAN.replace(",", ", "),
    "space before unquoted values": CLEAN.replace(",", ", ").replace("NA,", '"NA",'),
    "no header": BODY,
    "no header, semicolons": BODY.replace(",", ";"),
    "no header, tabs": BODY.replace(",", "\t"),
    "no header, label first": "".join(f"{label}\t{text}\n" for text, label in ROWS),
    "label first": "label,text\n" + "".join(f"{label},{text}\n" for text, label in ROWS),
    "header in capitals": " TEXT ,Label\n" + BODY,
    "R's names": " V2 ,V1\n" + BODY,
    "other usual names": "Sentence,Category\n" + BODY,
    "title": "Reviews, 2024\n\n" + CLEAN,
    "title with separators": "Reviews,\nExported:,yesterday\n,\n" + CLEAN,
    "excel's hint": "sep=;\n" + BODY.replace(",", ";"),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,\n  \n"),
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "trailing tab on one row": BODY.replace(",", "\t").replace("\n", "\t\n", 1),
    "all quoted": "".join(f'"{text}","{label}"\n' for text, label in [("text", "label"), *ROWS]),
    "all quoted, tabs": "".join(f'"{text}"\t"{label}"\n' for text, label in ROWS),
    "pandas index": ",text,label\n" + "".join(f"{n},{t},{label}\n" for n, (t, label) in enumerate(ROWS)),
    "R row names": '"text"\t"label"\n' + "".join(f'"{n}"\t"{t}"\t"{c}"\n' for n, (t, c) in enumerate(ROWS)),
    "other columns": "date,text,label,by\n" + "".join(f"1/2,{t},{label},x\n" for t, label in ROWS),
    "two files joined": CLEAN.replace("null", "\ufefftext,label\nnull"),
    "fastText": "".join(f"__label__{label} {text}\n" for text, label in ROWS),
    "fastText, label last": "".join(f"{text} __label__{label}\n" for text, label in ROWS),
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    "zstd": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_clean_rows_under_any_name(write, form):
    for name in ("data.csv", "data.tsv", "data.txt", "data"):
        path = write(FORMS[form], name)
        assert pairs(path) == pairs(path, labelled=None) == ROWS
        assert pairs(path, labelled=False) == [(text, None) for text, _ in ROWS]


@pytest.mark.parametrize(
    ("content", "texts"),
    [
        ('text,label\n"a, b",x\n"say ""hi""",y\n', ["a, b", 'say "hi"']),
        ('text,label\r\n"one\r\n\r\ntwo",x\r\nthree,y\r\n', ["one\n\ntwo", "three"]),
        ('text,label\n"Dear Ada,\nthanks, bye",x\nb,y\n', ["Dear Ada,\nthanks, bye", "b"]),
        ('"one\ntwo"\tx\nthree\ty\nfour\tx\n', ["one\ntwo", "three", "four"]),
        ('"open\tx\nb\ty\nc\tx\n', ['"open', "b", "c"]),
        ('"open\tx\nb\ty\nsix inches: 6"\tx\n', ['"open', "b", 'six inches: 6"']),
        ('text,label\na,x\n"open,x\nb,y\nsize 6",x\nc,y\n', ["a", '"open', "b", 'size 6"', "c"]),
        ('label,text\nx,a\ny,c\nx,"open\ny,b\nx,size 6"\n', ["a", "c", '"open', "b", 'size 6"']),
        ('text,label\n"open,x\n"a, b",y\nc,x\n', ['"open', "a, b", "c"]),
        ('"Never" he said\tx\n"Wow"\ty\na 5" nail\tx\n', ['"Never" he said', '"Wow"', 'a 5" nail']),
        ('a\tx\n"Wow"\ty\nb\tx\n', ["a", '"Wow"', "b"]),
        ("a\x0cb\tx\nc\u2028d\x85e\ty\nf\u200dg\tx\n", ["a\x0cb", "c\u2028d\x85e", "f\u200dg"]),
        ("a, b\tx\nc, d\ty\ne, f\tx\n", ["a, b", "c, d", "e, f"]),
        ("a, b;x\nc, d;y\ne, f;x\n", ["a, b", "c, d", "e, f"]),
        ("comment\tx\nb\ty\nc\tx\n", ["comment", "b", "c"]),
    ],
)
def test_quotes_enclose_values_but_never_swallow_rows(write, content, texts):
    assert [text for text, _ in pairs(write(content))] == texts


def test_quoting_is_judged_at_the_first_quote_however_late(write):
    start = "".join(f"text {n}\t{'xy'[n % 2]}\n" for n in range(5000))
    assert pairs(write(start + '"a\tb"\tx\n'))[5000:] == [("a\tb", "x")]
    assert pairs(write(start + '"a\tx\nb"\ty\n'))[5000:] == [('"a', "x"), ('b"', "y")]


def test_rows_know_the_line_on_which_they_start(write):
    path = write('Title\ntext,label\n\n"a\nb",x\nc,y\n')
    assert [row.line for row in read_rows(path, Reading())] == [4, 6]


@pytest.mark.parametrize("name", ["test.csv", "test.txt"])
@pytest.mark.parametrize(
    "lines",
    [
        ["Hello, world", "Good, thanks", "Well, well"],
        ['"Never", he said', "a,b,c", "plain", 'a 5" nail', "more; text", "last"],
        ['"open', "middle", "end"],
        ["It costs 12,50 euro", "Fine, thanks"],
        ["One text, alone"],
        ["Wow, class", "plain", "lines"],
        ["[music] la la", "{not json}"],
    ],
)
def test_a_file_of_texts_alone_keeps_its_commas_and_quotes(write, lines, name):
    path = write("\n".join(lines), name)
    assert pairs(path, None) == pairs(path, False) == [(line, None) for line in lines]


def test_one_column_under_a_header_is_unquoted(write):
    assert pairs(write('text\n"a, b"\nc\n"d\ne"\n'), None) == [("a, b", None), ("c", None), ("d\ne", None)]


@pytest.mark.parametrize(
    ("content", "labels"),
    [
        ("ID,text\n007,a b\n008,c d\n", [None, None]),
        ("comment_id,text\n007,a b\n008,c d\n", [None, None]),
        ("007\ta b\n008\tc d\n", [None, None]),
        ("007,a b\n008,c d\n", [None, None]),
        ("007\ta b\t1\n008\tc d\t1\n", ["1", "1"]),
        ("id,text,label\n007,a b,\n008,c d,\n", [None, None]),
    ],
)
def test_ids_are_kept_as_written(write, content, labels):
    rows = list(read_rows(write(content), Reading()))
    assert [row[:3] for row in rows] == [("a b", labels[0], "007"), ("c d", labels[1], "008")]


def test_an_unknown_header_shows_above_numeric_labels(write):
    assert pairs(write("opinion,stars\nvery good,5\nquite bad,1\nnot bad,5\n"))[0] == ("very good", "5")


def test_an_unknown_header_shows_above_ids(write):
    assert pairs(write("key,opinion\nk1,very good\nk2,quite bad\n"), False)[0] == ("very good", None)


UNCLEAR = [
    ("opinion,verdict\na b,x\nc d,y\ne f,x\n", "line 1.*`header: true`", {"header": True}, ("a b", "x")),
    ("My data\na\tx\nb\ty\nc\tx\n", "line 1: no label.*`skip_lines: 1`", {"skip_lines": 1}, ("a", "x")),
    ("a,x\ntext,label\nb,x\n", "line 2.*`skip_lines: 1`", {"skip_lines": 1}, ("b", "x")),
    ('text,label\n"a,b\nc",x\n', "line 2.*line 3.*`quoting: true`", {"quoting": True}, ("a,b\nc", "x")),
    ('text,label\n"a,b\nc",x\n', "`quoting: false`", {"quoting": False}, ('"a', "b")),
    ('text\tlabel\n"a\tb\nc"\tx\n', "line 2.*`quoting: true`", {"quoting": True}, ("a\tb\nc", "x")),
    ("review,comment,label\na,b,x\n", "`columns.text`", {"columns": {"text": "Comment"}}, ("b", "x")),
    ("text,mine,yours\na,x,y\n", "`columns.label`", {"columns": {"label": "yours"}}, ("a", "y")),
    ("a b\tx\tp\nc d\tx\tp\n", "`columns.label`", {"columns": {"label": 3}}, ("a b", "p")),
    ("a b:x\nc d:x\n", "no label column.*`delimiter`", {"delimiter": ":"}, ("a b", "x")),
    ("pos a b\nneg c\n", "`format: label_first`", {"format": "label_first"}, ("a b", "pos")),
    ("'text','label'\n'a','x'\n'b','y'\n", "`quote_char`", {"quote_char": "'"}, ("a", "x")),
    ("text,label\na\\, b,x\nc,y\n", "line 2.*`escape_char`", {"escape_char": "\\"}, ("a, b", "x")),
    ('text,label\n"say \\"hi\\"",x\n', "line 2.*`escape_char`", {"escape_char": "\\"}, ('say "hi"', "x")),
    (CLEAN.encode("utf-16-le"), "`encoding: utf-16-le`", {"encoding": "utf-16-le"}, ROWS[0]),
]


@pytest.mark.parametrize(("content", "message", "settings", "first"), UNCLEAR)
def test_doubt_is_an_error_that_the_named_setting_settles(write, content, message, settings, first):
    with pytest.raises(InputError, match=f"data.csv.*{message}"):
        pairs(write(content))
    assert pairs(write(content), **settings)[0] == first


@pytest.mark.parametrize(
    ("content", "settings", "message"),
    [
        ("text,label\na,x\nb, c,y\n", {}, "line 3: 3 columns where the table has 2.*quotes"),
        ("text,label,,\na,x,,\nb, c,y,\n", {}, "line 3: 3 columns"),
        ("a,x\nb, c,y\nd,x\ne,y\n", {}, "line 2: 3 columns"),
        ("text,label\na,x\nb,\n", {}, "line 3: no label"),
        ("text,label\na,\nb,x\n", {}, "line 2: no label"),
        ("a\tx\nbroken\nin two\ty\nb\tx\n", {}, "line 2: no label"),
        ('text,label\n"a, b",x\n"cut\nshort', {}, "line 3: a quoted value does not end"),
        ('text,label\n"say \\"hi\\"",x\n', {}, "line 2: a quoted value does not end"),
        ('text,label\n"a" b,x\n', {"quoting": True}, "line 2: a quoted value does not end"),
        (CLEAN, {"columns": {"text": "txt"}}, "no column 'txt'.*Did you mean 'text'"),
        (CLEAN, {"columns": {"text": 3}}, "no column 3"),
        (CLEAN, {"columns": {"text": 1, "label": 1}}, "two roles"),
        ("text,text,label\na,b,x\n", {}, "cannot tell which is the text"),
        ("one,two\n,,three\n", {"header": True, "delimiter": ","}, "cannot tell which is the text"),
        ("one,two", {}, "line 1: this could be one text, or columns"),
        ("a\nb\nc\td\ne\nf\n", {}, "line 3.*`format: text`"),
        (CLEAN.encode("cp1252"), {"encoding": "utf-8"}, "line 2: a byte that is not valid utf-8"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], {}, "cut short"),
        (pa.compress(CLEAN.encode(), "zstd", asbytes=True)[:-5], {}, "cut short"),
        (bytes(range(256)) * 9, {}, "not text"),
    ],
)
def test_a_fault_is_named_with_its_place(write, content, settings, message):
    with pytest.raises(InputError, match=f"data.csv.*{message}"):
        pairs(write(content), None, **settings)


@pytest.mark.parametrize(
    ("content", "warning"),
    [
        (CLEAN.encode("cp1252"), "read as cp1252"),
        ("text,label\na,x \nb,y\nc, x\n", "line 2 and 1 more: spaces around the label"),
        ("text,label\n,x\n", "line 2: the text is empty"),
        ("Title\n" + CLEAN, "line 1: this is above the header"),
        ('text,label\n"a, b",x\n"c" d,y\n', "line 3: a quote that encloses no value"),
        ("text,label,\na,x,\nb,x,check this\n", "line 3: text in unnamed columns is left out"),
        ("text,stars\na,1\n", "'stars' is used as the label"),
        ("day,label\n2024-03-14,x\n2024-03-15,y\n", "'day' is used as the text, but has no words"),
    ],
)
def test_a_judgement_is_reported(write, content, warning):
    notes = Notes()
    pairs(write(content), notes=notes)
    assert len(notes.warnings) == 1
    assert warning in notes.warnings[0]


def test_a_bad_byte_far_down_is_found_on_its_line(write):
    path = write(b"plain words\tx\n" * 200_000 + "è\tx\n".encode("cp1252"))
    with pytest.raises(InputError, match=r"line 200001: .*`encoding`"):
        pairs(path)


@pytest.mark.parametrize("shift", range(3))
def test_a_character_across_the_end_of_the_sample_does_not_change_the_encoding(write, shift):
    text = "a" * shift + "€" * 30_000
    assert pairs(write(text, "data.txt"), None) == [(text, None)]


def test_a_quote_is_not_taken_for_excels_hint_at_a_delimiter(write):
    assert pairs(write('sep="\none"two\n', "data.txt"), None) == [('sep="', None), ('one"two', None)]


def test_what_is_no_file_is_refused(tmp_path):
    for path, message in [(tmp_path / "absent.csv", "no such file"), (tmp_path, "is a folder")]:
        with pytest.raises(InputError, match=message):
            pairs(path)
