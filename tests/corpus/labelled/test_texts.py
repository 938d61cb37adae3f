import csv
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sarto.configs.errors import InputError
from sarto.configs.schema.reading import Reading
from sarto.corpus.labelled.texts import read_label_sets, read_values
from sarto.corpus.readers import Notes

NAMES = ["food", "price", "wait time"]
SETS = [["food", "wait time"], [], ["price"]]


@pytest.fixture
def read(tmp_path):
    """The gold answers and the warnings of a file whose label column has these cells."""

    def from_cells(reader, cells, form="csv", **settings):
        rows = [{"text": f"row {n}", "label": cell} for n, cell in enumerate(cells)]
        file, notes = tmp_path / f"rows.{form}", Notes()
        if form == "parquet":
            pq.write_table(pa.Table.from_pylist(rows), file)
        elif form == "jsonl":
            file.write_text("\n".join(map(json.dumps, rows)))
        else:
            with file.open("w", newline="") as sink:
                csv.writer(sink).writerows([rows[0], *(row.values() for row in rows)])
        return [item.gold for item in reader(file, Reading(**settings), True, notes)], notes.warnings

    return from_cells


@pytest.mark.parametrize(
    ("cells", "form"),
    [
        *(([f"wait time{mark}food", "", "price"], "csv") for mark in (",", ", ", ";", " | ", "#", "\n")),
        (["food,wait time,food,", " ", " price "], "csv"),
        (['["food", "wait time"]', "[]", '["price"]'], "csv"),
        (["['food', 'wait time']", "[]", "('price',)"], "csv"),
        (["['food' 'wait time']", "[]", "['price']"], "csv"),
        (['{food,"wait time"}', "{}", "{price}"], "csv"),
        (["0,2", "", "1"], "csv"),
        (["2 0", "-1", "1.0"], "csv"),
        (["[1, 0, 1]", "[0, 0, 0]", "[0, 1, 0]"], "csv"),
        (["[1. 0. 1.]", "[0. 0. 0.]", "[0. 1. 0.]"], "csv"),
        (["[True, False, True]", "", "[False, True, False]"], "csv"),
        (["{'food': 1, 'price': 0, 'wait time': True}", "{}", '{"price": 1.0}'], "csv"),
        ([["food", "wait time"], None, "price"], "jsonl"),
        ([[0, 2], [], 1], "jsonl"),
        ([[1.0, 0.0, 1.0], [0.0, 0.0, 0.0], [0.0, 1.0, 0.0]], "parquet"),
    ],
)
def test_every_notation_gives_the_same_labels(read, cells, form):
    assert read(read_label_sets, cells, form, labels=NAMES) == (SETS, [])


def test_class_numbers_0_and_1_are_not_taken_for_flags(read):
    assert read(read_label_sets, ["0,1", "0,1", "1"])[0] == [["0", "1"], ["0", "1"], ["1"]]


def test_a_second_separator_is_part_of_a_label_and_is_pointed_out(read):
    cells = ["Arts, crafts|Sport", "Arts, crafts"]
    gold, [warning] = read(read_label_sets, cells)
    assert gold == [["Arts, crafts", "Sport"], ["Arts, crafts"]]
    assert "split at '|', so ',' stays" in warning
    assert read(read_label_sets, ["C#", "C#/F#"], label_separator="/") == ([["C#"], ["C#", "F#"]], [])


def test_labels_with_only_a_space_between_them_are_pointed_out(read):
    cells = ["clear road", "road", "haze road water"]
    assert "'clear road' counts as one label" in read(read_label_sets, cells)[1][0]
    assert read(read_label_sets, cells, label_separator=" ") == ([cell.split() for cell in cells], [])


def test_each_label_can_have_its_own_column(tmp_path):
    file, notes = tmp_path / "wide.csv", Notes()
    file.write_text("text;FOOD;price;wait time;rare\none;1;0;x;0\ntwo;;0,0;no;0\nthree;FALSE;1.0;0;0\n")
    reading = Reading(columns={"label": [*NAMES, "rare"]})
    assert [item.gold for item in read_label_sets(file, reading, True, notes)] == SETS
    assert "line 3: an empty cell counts as 0" in notes.warnings[0]
    assert notes.warnings[1:] == [f"{file}: no row has a 1 for 'rare'."]
    file.write_text("text,food,price,wait time,rare\none,1,-1,0,0\n")
    with pytest.raises(InputError, match="line 2: the label 'price' is marked '-1'"):
        list(read_label_sets(file, reading, True, notes))
    file.write_text("text,food,food\none,1,0\n")
    with pytest.raises(InputError, match="the same header"):
        list(read_label_sets(file, Reading(columns={"label": [2, 3]}), True, notes))


@pytest.mark.parametrize(
    ("cells", "settings", "values"),
    [
        (["3.5", " -2 ", "1e-3", ".5", "+4.", "1.250"], {}, [3.5, -2, 0.001, 0.5, 4, 1.25]),
        (["3,5", "\N{MINUS SIGN}2", "1,250", "1.250", "1,5E3"], {}, [3.5, -2, 1.25, 1250, 1500]),
        (["1,234.5", "1,250"], {}, [1234.5, 1250]),
        (["1.234,5", "1\N{NO-BREAK SPACE}234,5", "1.234.567"], {}, [1234.5, 1234.5, 1234567]),
        (["0,125", "1,250"], {}, [0.125, 1.25]),
        (["1,250", "7"], {"decimal": "point"}, [1250, 7]),
        (["1.250", "7"], {"decimal": "comma"}, [1250, 7]),
        (["3,5", 1.234, 2], {"form": "jsonl"}, [3.5, 1.234, 2]),
    ],
)
def test_numbers_are_read_by_the_files_own_decimal_mark(read, cells, settings, values):
    assert read(read_values, cells, **settings) == (values, [])


def test_a_row_of_totals_is_pointed_out(read):
    [warning] = read(read_values, ["1,5", "2", "-1", "4", "6,5"])[1]
    assert "line 6: its value is the sum of all others" in warning


def test_a_point_that_may_mark_thousands_is_pointed_out(read):
    values, [warning] = read(read_values, ["950", "1.250"])
    assert values == [950, 1.25]
    assert "line 3: a point before three digits" in warning


@pytest.mark.parametrize(
    ("reader", "cells", "message"),
    [
        (read_values, ["7", "1,250"], "line 3: '1,250' can be 1.25 or 1250. Set `decimal"),
        (read_values, ["3,5", "3.5", "1.250"], "line 4: '1.250' can be"),
        (read_values, ["1", ""], "line 3: no value"),
        (read_values, ["1", "1e30"], "line 3: '1e30' is too large"),
        *(
            (read_values, ["1", odd], "line 3: .* is not a number")
            for odd in ("nan", "inf", "4,5,6", "-", "5%")
        ),
        (read_label_sets, ["[1,0,1]", "[0,0,1]", "[1,0]"], "line 4: .* has 2 flags, and most rows have 3"),
        (read_label_sets, ["[1,0,1]", "[0,0,1]", "[1,0,2]"], "line 4: the label '2' is marked '2'"),
        (read_label_sets, ["a", '[[0, 3, "PER"]]'], "line 3: .* is not a label's name"),
    ],
)
def test_a_cell_that_cannot_be_read_is_refused_with_its_line(read, reader, cells, message):
    with pytest.raises(InputError, match=message):
        read(reader, cells)
