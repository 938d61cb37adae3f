"""`sarto predict` on every form of input and output."""

import bz2
import csv
import datetime
import gzip
import json
import lzma
import os
import threading

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sarto.configs.errors import InputError
from sarto.jobs.models import stream
from sarto.launcher import api
from sarto.launcher.cli.commands import row_progress
from tests.jobs.models.predicting import LABELS, ROWS, column, predict, sarto, write_odd

pytestmark = pytest.mark.usefixtures("in_a_folder_with_small_batches")


def test_files_folders_and_globs_come_in_order_and_each_row_names_its_file(models, tmp_path):
    for folder in ("parts/inner", "texts"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "parts/b.csv").write_text("text\nbad\ngood\n")
    (tmp_path / "parts/inner/c.jsonl.gz").write_bytes(gzip.compress(b'{"words": "bad"}\n'))
    pq.write_table(pa.table({"text": ["good"]}), tmp_path / "parts/a.parquet")
    (tmp_path / "parts/photo.png").write_text("x")
    (tmp_path / "texts/one.txt").write_text("good\ngood good\n")

    rows = predict(models.plain, "texts/*.txt", "parts", "-", stdin="bad\n")
    assert [(row["file"], row["label"]) for row in rows] == [
        *[("texts/one.txt", "yes")] * 2,
        *[("parts/a.parquet", "yes"), ("parts/b.csv", "no"), ("parts/b.csv", "yes")],
        *[("parts/inner/c.jsonl.gz", "no"), ("standard input", "no")],
    ]
    assert "photo.png: left out" in sarto("predict", models.plain, "parts").stderr
    [whole_file] = predict(models.plain, "texts")
    assert (whole_file["id"], "file" in whole_file) == ("one.txt", False)
    with pytest.raises(InputError, match=r"nowhere/\*\.csv"):
        predict(models.plain, "parts", "nowhere/*.csv")


def test_standard_input_and_a_pipe_are_read_as_a_file_is(models, tmp_path):
    expected, content = predict(models.plain, models.file), models.file.read_bytes()
    assert column(expected, "label") == LABELS
    assert predict(models.plain, "-", stdin=gzip.compress(content)) == expected
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[content], daemon=True).start()
    assert predict(models.plain, pipe) == expected
    assert json.loads(sarto("evaluate", models.plain, "-", "--json", stdin=content).stdout)["accuracy"] == 1
    with pytest.raises(InputError, match=r"^standard input line 2: not valid JSON"):
        predict(models.plain, "-", stdin='{"text": "good"}\n{broken\n')


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("x.parquet", pd.read_parquet),
        ("x.tsv", lambda path: pd.read_csv(path, sep="\t")),
        ("x.csv.gz", lambda path: pd.read_csv(gzip.open(path))),  # noqa: SIM115
        ("x.tsv.xz", lambda path: pd.read_csv(lzma.open(path), sep="\t")),  # noqa: SIM115
        ("x.jsonl.bz2", lambda path: pd.read_json(bz2.open(path), lines=True)),  # noqa: SIM115
        ("x.jsonl.zst", lambda path: pd.read_json(pa.input_stream(path, compression="zstd"), lines=True)),
    ],
)
def test_an_output_holds_the_format_that_its_name_says(models, name, read):
    expected = predict(models.plain, models.file)
    sarto("predict", models.plain, models.file, "-o", name)
    frame = read(name)
    assert (list(frame["id"]), list(frame["label"])) == (column(expected, "id"), LABELS)
    assert list(frame["probability"]) == pytest.approx(column(expected, "probability"))


@pytest.mark.parametrize("name", ["x.xlsx", "x.arrow", "x.zip", "x.parquet.gz"])
def test_a_name_that_promises_another_format_is_refused(models, name, tmp_path):
    with pytest.raises(InputError, match=name):
        sarto("predict", models.plain, models.file, "-o", name)
    assert not list(tmp_path.iterdir())


def test_kept_columns_keep_their_values_and_never_replace_an_answer(models, tmp_path):
    day = datetime.date(2024, 2, 29)
    table = {"text": ["good", "bad"], "label": ["=1+1", "x"], "day": [day, None], "tags": [[1, 2], []]}
    pq.write_table(pa.table(table | {"share": [float("nan"), -0.5]}), "in.parquet")
    first, second = predict(models.plain, "in.parquet", "--keep-all")
    assert list(first) == ["label", "probability", "text", "input_label", "day", "tags", "share"]
    assert list(first.values())[2:] == ["good", "=1+1", "2024-02-29", [1, 2], None]
    assert (first["label"], second["share"]) == ("yes", -0.5)

    sarto("predict", models.plain, "in.parquet", "--keep", "day", "--keep", "4", "-o", "out.parquet")
    assert pq.read_table("out.parquet").drop_columns("probability").to_pydict() == {
        "label": ["yes", "no"],
        "day": table["day"],
        "tags": table["tags"],
    }

    (tmp_path / "more.csv").write_text('town,text\n"Pisa\tPI",bad\n')
    sarto("predict", models.plain, "in.parquet", "more.csv", "--keep-all", "-o", "out.tsv")
    with (tmp_path / "out.tsv").open() as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    assert ",".join(rows[0]) == "file,id,label,probability,text,input_label,day,tags,share,town"
    assert (rows[0]["input_label"], rows[0]["tags"], rows[1]["share"]) == ("'=1+1", "[1, 2]", "-0.5")
    assert column(rows, "town") == ["", "", "Pisa\tPI"]
    assert column(predict(models.plain, "-", "--keep-all", stdin="good\n"), "text") == ["good"]
    with pytest.raises(InputError, match=r"no column 'twon' to keep\. Did you mean 'town'"):
        predict(models.plain, "more.csv", "--keep", "twon")


def test_a_parquet_column_gets_a_type_that_fits_all_its_batches(models, tmp_path):
    early, late = (
        {"late": None, "number": 1, "mixed": 1, "list": []},
        {"late": 2, "number": 0.5, "mixed": "a"},
    )
    rows = [{"text": "good", **early}] * 5 + [{"text": "bad", "id": "z", **late, "list": ["b"]}]
    (tmp_path / "in.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    sarto("predict", models.plain, "in.jsonl", "--keep-all", "--probabilities", "-o", "out.parquet")
    first, last = pq.read_table("out.parquet").to_pylist()[::5]
    assert first.items() >= {"id": None, "late": None, "number": 1.0, "mixed": "1"}.items()
    assert (first["list"], last["list"], last["probabilities"]["no"]) == ([], ["b"], last["probability"])
    assert last.items() >= {"id": "z", **late}.items()


def test_a_model_and_its_export_read_a_file_as_their_task_did(models, tmp_path):
    file, export = write_odd(tmp_path / "new.csv", ROWS[::-1]), api.export(models.odd, tmp_path / "export")
    for model in (models.odd, export, api.export(export, tmp_path / "again")):
        rows = predict(model, file)
        assert list(zip(column(rows, "id"), column(rows, "label"), strict=True)) == [
            r[::2] for r in ROWS[::-1]
        ]
        assert json.loads(sarto("evaluate", model, file, "--json").stdout)["accuracy"] == 1
    assert predict(export, "-", "--keep", "3", stdin=file.read_bytes())[-1]["3"] == ROWS[0][1]
    assert len(predict(export, file, "--skip-lines", "0")) == len(ROWS) + 1
    assert column(predict(export, file, "--id-column", "1"), "id") == LABELS[::-1]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("named.csv", "id,text\n1,хорошо\n2,плохо\n"),
        ("commas.csv", "a1,хорошо хорошо\na2,плохо плохо\n"),
        ("lines.csv", "хорошо\nплохо\n"),
        ("lines.txt", "хорошо^a^b^c\nплохо^a^b^c\n"),
    ],
)
def test_a_file_of_another_layout_loses_no_row_and_no_letter_to_the_tasks(models, tmp_path, name, content):
    (tmp_path / name).write_text(content)
    assert column(predict(models.odd, name), "label") == ["yes", "no"]


def test_a_log_gets_the_rows_that_are_done(models, monkeypatch):
    assert sarto("predict", models.plain, models.file).stderr == ""
    monkeypatch.setattr(row_progress, "_SECONDS_BETWEEN_LINES", 0)
    lines = sarto("predict", models.plain, models.file).stderr.splitlines()
    assert [line.partition(",")[0] for line in lines] == [f"{n} rows done" for n in (5, 10, 15, 20, 24)]


@pytest.mark.parametrize(
    ("content", "place"),
    [
        ("id,text\n1,good\n,\n3,bad\n", "line 3"),
        ('text\n"good, good"\n""\nbad\n\n\n', "line 3"),
        ('\nid,text\n1,"good\n\ngood"\n\n \n2,bad\n', "line 6 and 1 more"),
        ("id\ttext\n1\tgood\n2\tbad\n\t\n", "line 4"),
        ('\nid,text\n1,"good\n\ngood"\n2,bad\n\n', None),
        (pd.DataFrame({"text": ["good", None, "bad"]}), "row 3"),
    ],
)
def test_an_empty_row_of_a_table_is_named(models, tmp_path, content, place):
    if isinstance(content, str):
        (file := tmp_path / "in.csv").write_text(content)
    else:
        content.to_excel(file := tmp_path / "in.xlsx", index=False)
    for flags in ((), ("--keep-all",)):
        result = sarto("predict", models.plain, file.name, *flags)
        assert [json.loads(line)["label"] for line in result.stdout.splitlines()] == ["yes", "no"]
        warning = (
            f"warning: {file.name} {place}: an empty row gets no answer, so any later answers move up.\n"
        )
        assert result.stderr == (warning if place else "")


@pytest.mark.parametrize("content", ["id,text\n1,\n2,good\n", '{"text": "good"}\n{"text": null}\n'])
def test_an_answer_to_an_empty_text_comes_with_a_warning(models, content):
    result = sarto("predict", models.plain, "-", stdin=content)
    assert len(result.stdout.splitlines()) == 2
    assert result.stderr == "warning: standard input line 2: the text is empty.\n"


def test_a_json_field_is_kept_however_late_it_first_appears(models, tmp_path, monkeypatch):
    monkeypatch.setattr("sarto.corpus.readers.table.SAMPLE_ROWS", 3)
    rows = [{"id": n, "text": "good"} for n in range(7)]
    rows[4]["town"], rows[6]["user"] = "Pisa", {"name": "Ivo"}
    (tmp_path / "in.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    expected = {"town": [*[None] * 4, "Pisa", None, None], "user.name": [*[None] * 6, "Ivo"]}
    for name, read in (("out.parquet", pd.read_parquet), ("out.csv", pd.read_csv)):
        assert "warning" not in sarto("predict", models.plain, "in.jsonl", "--keep-all", "-o", name).stderr
        assert pa.table(read(name)).select(list(expected)).to_pydict() == expected
    kept = predict(models.plain, "in.jsonl", "--keep", "town")
    assert (column(kept, "town"), "user.name" in kept[-1]) == (expected["town"], False)

    monkeypatch.setattr("sarto.corpus.readers.formats.json_records._MOST_FIELDS", 3)
    assert (
        "only the first 3 fields are kept" in sarto("predict", models.plain, "in.jsonl", "--keep-all").stderr
    )


def test_a_rejected_annotation_gets_an_answer_beside_its_kept_label(models):
    rows = [{"text": "good", "label": "no", "answer": answer} for answer in ("reject", "accept")]
    assert (
        column(predict(models.plain, "-", "--keep", "label", stdin=json.dumps(rows)), "label") == ["yes"] * 2
    )


@pytest.mark.parametrize("batches", [1, 2])
def test_any_json_value_is_kept_in_parquet(models, tmp_path, monkeypatch, batches):
    monkeypatch.setattr(stream, "_ROWS", 2 // batches)
    cases = {
        "empty": ([[{}], [{}]], ["[{}]", "[{}]"]),
        "flag": ([1.5, True], ["1.5", "true"]),
        "flags": ([[{"a": 1.5}], [{"a": True}]], ['[{"a": 1.5}]', '[{"a": true}]']),
        "long": ([2**60 + 1, 0.5], [str(2**60 + 1), "0.5"]),
        "longer": ([1, 2**70], ["1", str(2**70)]),
        "list": ([["a"], "bc"], ['["a"]', "bc"]),
        "cut": ([[{"a\ud83d": "b\ud83d"}], None], [[{"a\ufffd": "b\ufffd"}], None]),
        "name\ud83d": ([True, None], [True, None]),
    }
    rows = [{"text": "good"} | {name: given[n] for name, (given, _) in cases.items()} for n in range(2)]
    (tmp_path / "in.json").write_text(json.dumps(rows))
    sarto("predict", models.plain, "in.json", "--keep-all", "-o", "out.parquet")
    assert pq.read_table("out.parquet").drop_columns(["label", "probability", "text"]).to_pydict() == {
        name.replace("\ud83d", "\ufffd"): stored for name, (_, stored) in cases.items()
    }
