import datetime
import gzip
import json

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sarto.configs.errors import InputError
from sarto.configs.schema.reading import Reading
from sarto.corpus.readers import Notes, list_files, read_rows, read_tagged
from sarto.corpus.readers.formats.json_records import json_records
from sarto.corpus.readers.source import open_source

ROWS = [("NA", "1", "a"), ("007", "0", "b"), ("due\nrighe è", "1", "c")]
RECORDS = [{"id": key, "text": text, "label": int(label)} for text, label, key in ROWS]
COLUMNS = {name: [record[name] for record in RECORDS] for name in RECORDS[0]}
LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)


def rows(path, notes=None, **settings):
    return [row[:3] for row in read_rows(path, Reading(**settings), None, notes)]


JSON_FORMS = {
    "lines": LINES,
    "lines, with gaps and CRLF": LINES.replace("\n", "\r\n\r\n"),
    "lines in UTF-16": LINES.encode("utf-16"),
    "lines, compressed": gzip.compress(LINES.encode(), mtime=0),
    "list": json.dumps(RECORDS),
    "indented list with a BOM": json.dumps(RECORDS, indent=2).encode("utf-8-sig"),
    "indented records": "\n".join(json.dumps(record, indent=2) for record in RECORDS),
    "wrapped list": json.dumps({"version": 2, "data": RECORDS}),
    "columns": json.dumps(COLUMNS),
    "pandas columns": json.dumps({name: dict(enumerate(values)) for name, values in COLUMNS.items()}),
    "pandas index": json.dumps(dict(enumerate(RECORDS))),
    "pandas split": json.dumps({"columns": list(COLUMNS), "data": [list(r.values()) for r in RECORDS]}),
    "labels as floats": json.dumps([record | {"label": float(record["label"])} for record in RECORDS]),
}


@pytest.mark.parametrize("form", JSON_FORMS)
def test_every_form_of_json_gives_the_same_rows(write, form):
    assert rows(write(JSON_FORMS[form], "data.json")) == rows(write(JSON_FORMS[form], "data.txt")) == ROWS


def test_inner_fields_have_dotted_names(write):
    path = write('{"data": {"body": "a"}, "label": true, "notes": [{"by": 1}]}', "data.jsonl")
    assert rows(path, columns={"text": "data.body"}) == [("a", "true", None)]


def test_half_an_emoji_is_replaced_and_reported(write):
    notes = Notes()
    assert rows(write('{"text": "a\\ud83d"}', "data.jsonl"), notes) == [("a\ufffd", None, None)]
    assert "line 1: half of a surrogate pair" in notes.warnings[0]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (LINES + "{'text': 'a'}\n" + LINES, "line 4: not valid JSON"),
        (LINES + '{"text": "cut', "line 4: not valid JSON"),
        (LINES + '{"label": 1}\n', "line 4: this record has no 'text'"),
        (LINES + '{"text": "a"}\n', "line 4: no label"),
        (LINES + '{"text": "a", "text": "b"}\n', "line 4: a key is given twice"),
        (LINES + '{"text": "a", "label": [1, 2]}\n', "line 4: the label is .* not one value"),
        (LINES + "12\n", "line 4: '12' is not a record"),
        ("\n{}\n{}\n", "line 2: the records are empty"),
        (json.dumps(RECORDS)[:-1], "cut short"),
    ],
)
def test_a_fault_in_json_is_named_with_its_line(write, content, message):
    with pytest.raises(InputError, match=message):
        rows(write(content, "data.jsonl"))


@pytest.mark.parametrize("kind", ["parquet", "file", "stream"])
def test_parquet_and_arrow_are_known_by_their_content(tmp_path, kind):
    table, path = pa.table(COLUMNS | {"vector": [[0.5]] * 3}), tmp_path / "data"
    if kind == "parquet":
        pq.write_table(table, path, row_group_size=2)
    else:
        with getattr(pa.ipc, f"new_{kind}")(str(path), table.schema) as writer:
            writer.write_table(table, max_chunksize=2)
    assert rows(path) == ROWS
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(InputError, match="damaged"):
        rows(path)


def test_a_folder_saved_by_datasets_gives_its_classes_by_name(tmp_path):
    import datasets

    tags = datasets.List(datasets.ClassLabel(names=["O", "B-PER"]))
    data = datasets.Dataset.from_dict(COLUMNS | {"tokens": [["Ada", "ran"]] * 3, "ner_tags": [[1, 0]] * 3})
    data = data.cast_column("label", datasets.ClassLabel(names=["no", "yes"])).cast_column("ner_tags", tags)
    datasets.DatasetDict(train=data).save_to_disk(tmp_path / "set", num_shards={"train": 2})
    data.to_parquet(tmp_path / "set.parquet")
    (tmp_path / "set/train/cache-1f.arrow").write_bytes(b"left by map")

    expected = [(text, ["no", "yes"][int(label)], key) for text, label, key in ROWS]
    assert rows(tmp_path / "set/train") == rows(tmp_path / "set.parquet") == expected
    assert next(read_tagged(tmp_path / "set/train", Reading())).tags == ["B-PER", "O"]
    assert [file.name for file in list_files([tmp_path / "set"]).files] == [
        f"train/data-0000{n}-of-00002.arrow" for n in range(2)
    ]
    with pytest.raises(InputError, match=r"Name one of them: .*set/train"):
        rows(tmp_path / "set")


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, content in sheets.items():
        sheet = book.create_sheet(name)
        for row in content:
            sheet.append(row)
    book.save(path)
    return path


SHEET = [["Text", "Label", "ID"], *([text, float(label), key] for text, label, key in ROWS)]


@pytest.mark.parametrize(
    "sheets",
    [
        {"data": SHEET},
        {"data": [["Survey"], [], *SHEET[:2], [], *SHEET[2:]]},
        {"data": [[None, *row] for row in SHEET]},
        {"about": [["Made by hand"]], "data": SHEET},
    ],
)
def test_a_workbook_gives_the_same_rows(tmp_path, sheets):
    assert rows(workbook(tmp_path / "data.xlsx", **sheets)) == ROWS


def test_cells_are_read_as_they_are_shown(tmp_path):
    book = openpyxl.Workbook()
    for row in (["text", "label"], [7, True], [datetime.date(2024, 2, 1), 2.5]):
        book.active.append(row)
    book.active["A2"].number_format = "000"
    book.save(tmp_path / "data.xlsx")
    assert rows(tmp_path / "data.xlsx") == [("007", "true", None), ("2024-02-01", "2.5", None)]


def test_one_of_several_sheets_must_be_chosen(tmp_path):
    path = workbook(tmp_path / "data.xlsx", train=SHEET, dev=SHEET[:2])
    with pytest.raises(InputError, match=r"train, dev\. Set `sheet`"):
        rows(path)
    with pytest.raises(InputError, match="Did you mean 'dev'"):
        rows(path, sheet="deb")
    assert rows(path, sheet="dev") == ROWS[:1]


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"\xd0\xcf\x11\xe0" + bytes(600), "Save it as"), (b"PK\x03\x04cut", "cut short")],
)
def test_an_old_or_damaged_workbook_is_refused(write, content, message):
    with pytest.raises(InputError, match=message):
        rows(write(content, "data.xlsx"))


def label_studio(text, *answers, cancelled=False):
    results = ([{"from_name": "mood", "value": {"choices": [answer]}}] for answer in answers)
    annotations = [{"result": result, "was_cancelled": cancelled} for result in results]
    return {"annotations": annotations, "data": {"review": text}, "project": 1}


def test_label_studios_skipped_tasks_and_disagreements_are_reported(write):
    tasks = [label_studio("a", "x", "x", "y"), label_studio("b", "x", cancelled=True), label_studio("c", "y")]
    path, notes = write(json.dumps(tasks), "export.json"), Notes()
    assert rows(path, notes) == [("a", "x", None), ("c", "y", None)]
    assert [warning.split(": ")[1][:19] for warning in notes.warnings] == [
        "annotators disagree",
        "a skipped or reject",
    ]
    assert [row.text for row in read_rows(path, Reading(), False)] == ["a", "b", "c"]


def test_label_studios_ground_truth_outvotes_the_others(write):
    task = label_studio("a", "x", "y", "y")
    task["annotations"][0]["ground_truth"] = True
    assert rows(write(json.dumps([task]), "export.json")) == [("a", "x", None)]


@pytest.mark.parametrize(("value", "label"), [({"taxonomy": [["a", "b"]]}, "a/b"), ({"rating": 4}, "4")])
def test_label_studios_other_answers_are_labels(write, value, label):
    task = {"data": {"text": "a"}, "annotations": [{"result": [{"from_name": "q", "value": value}]}]}
    assert rows(write(json.dumps([task]), "export.json")) == [("a", label, None)]


def test_a_renamed_question_is_one_question_and_another_is_not(write):
    def export(last):
        tasks = json.dumps([label_studio(*pair) for pair in ("ax", "by", ("c", last))])
        return write(tasks.replace("mood", "feeling", 2), "export.json")

    notes = Notes()
    assert rows(export("x"), notes) == [("a", "x", None), ("b", "y", None), ("c", "x", None)]
    [warning] = notes.warnings
    assert "renamed" in warning
    with pytest.raises(InputError, match=r"`columns\.label`"):
        list(read_rows(export("z"), Reading(), True))


@pytest.mark.parametrize("answer", [{"accept": ["x"]}, {"label": "x", "_input_hash": 1}])
def test_prodigys_rejected_examples_are_left_out(write, answer):
    records = [{"text": verdict, **answer, "answer": verdict} for verdict in ("accept", "reject", "ignore")]
    notes = Notes()
    assert rows(write("\n".join(map(json.dumps, records)), "a.jsonl"), notes) == [("accept", "x", None)]
    [warning] = notes.warnings
    assert "line 2 and 1 more" in warning


@pytest.mark.parametrize(
    "content",
    [
        '[["a", {"entities": [[0, 1, "X"]]}], ["b", {"entities": []}]]',
        '["a", {"entities": [[0, 1, "X"]]}]\n["b", {"entities": []}]\n',
        '{"classes": ["X"], "annotations": [["a", {"entities": [[0, 1, "X"]]}], null, '
        '["b", {"entities": []}]]}',
    ],
)
def test_spacys_pairs_are_records(write, content):
    records = json_records(open_source(write(content, "a.json"), Reading(), Notes()))
    assert [record for _, record in records] == [
        {"text": "a", "entities": [[0, 1, "X"]]},
        {"text": "b", "entities": []},
    ]


def test_a_split_is_picked_by_a_tasks_role_or_by_name(write):
    path, notes = (
        write(json.dumps({name: [{"text": name}] for name in ("train", "val", "oos")}), "a.json"),
        Notes(),
    )
    assert [row.text for row in read_rows(path, Reading().for_split("dev"), None, notes)] == ["val"]
    assert "'oos' left out" in notes.warnings[0]
    assert next(read_rows(path, Reading(split={"test": "oos"}).for_split("test"))).text == "oos"
    for file, message in (
        (path, "no split 'vall'.*Did you mean 'val'"),
        (write("text\na\n"), "has no splits"),
    ):
        with pytest.raises(InputError, match=message):
            rows(file, split="vall")
