import json

import pytest
from pydantic import ValidationError

from sarto.configs.errors import InputError
from sarto.configs.schema.reading import Reading
from sarto.corpus.readers import Notes, read_documents, read_rows
from tests.corpus.readers.parts import parts_of

NEWS = "title,body,author,label\nRain,It fell on Prato all day,ada,0\n,The bridge is shut for a week,ivo,1\n"


def read(path, labelled=True, raw=False, **settings):
    notes = Notes()
    return list(read_rows(path, Reading(**settings), labelled, notes, raw=raw)), notes


@pytest.mark.parametrize("header", ["text,text_pair", "Sentence1,Sentence2", "premise,hypothesis"])
def test_a_pair_is_found_by_its_headers_and_a_corpus_takes_both_texts(write, header):
    path = write(f"{header}\na b,c d\n")
    [row], notes = read(path, None)
    assert (row.text, row.text_pair, notes.warnings) == ("a b", "c d", [])
    assert list(read_documents(*parts_of(path, Reading(), 99), Reading())) == [(0, "a b\nc d")]
    assert read(path, None, columns={"text": 1})[0][0].text_pair is None


@pytest.mark.parametrize("text", [["title", "body"], [1, 2], "title,body"])
def test_columns_are_joined_into_one_text(write, text):
    rows, notes = read(write(NEWS), columns={"text": text, "group": "author"})
    assert [(row.text, row.group) for row in rows] == [
        ("Rain\nIt fell on Prato all day", "ada"),
        ("The bridge is shut for a week", "ivo"),
    ]
    assert "left_out" not in notes.detected


def test_columns_that_are_left_out_are_listed_and_warned_of_until_the_text_is_named(write):
    [warning] = read(write(NEWS))[1].warnings
    assert "the columns 'title', 'author' are left out" in warning
    notes = read(write(NEWS), columns={"text": "body"})[1]
    assert (notes.detected["left_out"], notes.warnings) == (["title", "author"], [])


def test_without_labels_only_a_column_of_text_is_warned_of(write):
    path = write("url,text,summary\nx,a,one two three four\ny,b,five six seven eight\n")
    [warning] = read(path, False)[1].warnings
    assert "the column 'summary' is left out" in warning


def test_raw_cells_come_as_they_are_stored(write):
    path = write("".join(json.dumps({"text": "t", "a": a, "b": 1}) + "\n" for a in (["x", "y"], None, "0,5")))
    rows, _ = read(path, raw=True, columns={"label": ["a", "b"]})
    assert [row.cells for row in rows] == [{"a": a, "b": 1} for a in (["x", "y"], None, "0,5")]
    with pytest.raises(InputError, match="`kind: multilabel`"):
        read(path, columns={"label": ["a", "b"]})


def test_with_no_header_distinct_words_beside_labels_are_ids(write):
    path = write("".join(f"text number {n}\t{n % 2},7\ted{chr(97 + n)}\n" for n in range(20)))
    row = read(path, raw=True)[0][1]
    assert (row.text, row.id, row.cells) == ("text number 1", "edb", {"2": "1,7"})


def test_with_no_header_distinct_scores_are_not_ids(write):
    row = read(write("".join(f"text number {n}\t{n}.5\n" for n in range(20))), raw=True)[0][1]
    assert (row.id, row.cells) == (None, {"2": "1.5"})


@pytest.mark.parametrize(
    "names",
    [
        "wet\ncivic\n",
        "\ufeffwet \r\ncivic\r\n\r\n",
        "0\twet\n1\tcivic",
        '[\n"wet",\n"civic"\n]',
        '{"1": "civic", "0": "wet"}',
        '{"civic": 1, "wet": 0}',
    ],
)
def test_a_file_of_names_is_the_same_setting_as_their_list(write, names):
    path = str(write(names, "names.txt"))
    assert Reading(labels=path).identity() == {"labels": ["wet", "civic"]}
    assert [row.label for row in read(write(NEWS), labels=path)[0]] == ["wet", "civic"]


def test_a_number_without_a_name_and_a_missing_file_are_refused(write):
    with pytest.raises(InputError, match="line 3: '1' has no name"):
        read(write(NEWS), labels=["wet"])
    with pytest.raises(ValidationError, match=r"absent\.txt: No such file"):
        Reading(labels="absent.txt")
    with pytest.raises(ValidationError, match="does not number names from 0"):
        Reading(labels=str(write('{"wet": 1, "civic": 2}', "names.json")))
