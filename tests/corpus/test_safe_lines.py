import csv
import io

import pytest

from sarto.corpus.safe_lines import csv_line, safe_cell


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-2+3", "@SUM(A1)", "  =1", "\t1", "\r1", "\n=1", "＝1"])
def test_a_formula_becomes_text(text):
    assert safe_cell(text) == f"'{text}"


@pytest.mark.parametrize("value", ["-1", "+0.5", -1.5, "a=b", "ಕನ್ನಡ\u200d", ""])
def test_numbers_and_plain_text_stay_as_they_are(value):
    assert safe_cell(value) == str(value)


def test_terminal_escapes_are_spelt_out():
    assert safe_cell("\x1b[31m\x9b") == r"\x1b[31m\x9b"


def test_delimiters_quotes_and_line_ends_stay_inside_their_cell():
    cells = ['a,"b"', "c\n=1", "d\r=1"]
    assert list(csv.reader(io.StringIO(csv_line([*cells, None]), newline=""))) == [[*cells, ""]]
