import json
import os
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from sarto.configs.errors import InputError
from sarto.launcher.cli import app


def inspect(*arguments):
    return CliRunner().invoke(app, ["inspect", *map(str, arguments)], catch_exceptions=False)


@pytest.fixture
def table(tmp_path):
    path = tmp_path / "data.csv"
    path.write_bytes("Survey\nid;text;label\n1;\x1b[2J[bold]sì;pos\n2;NA;Pos\n3;no;pos\n".encode("cp1252"))
    return path


def test_json_says_what_was_detected(table):
    summary = json.loads(inspect(table, "--json").stdout)
    expected = {"format": "csv", "encoding": "cp1252", "delimiter": ";", "header": True, "skip_lines": 1}
    assert expected.items() <= summary.items()
    assert (summary["rows"], summary["labels"]) == (3, {"pos": 2, "Pos": 1})
    assert any("differ only by case" in warning for warning in summary["warnings"])


def test_the_summary_shows_text_as_text_and_warns_on_standard_error(table):
    result = inspect(table)
    assert "\\x1b[2J[bold]sì" in result.stdout
    assert "semicolon" in result.stdout
    assert "`--encoding`" in result.stderr


def test_rows_are_json_lines_in_any_locale(table):
    command = [
        sys.executable,
        "-c",
        "from sarto.launcher.cli import main; main()",
        "inspect",
        table,
        "--rows",
    ]
    output = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert [json.loads(line) for line in output.splitlines()] == [
        {"id": "1", "text": "\x1b[2J[bold]sì", "label": "pos"},
        {"id": "2", "text": "NA", "label": "Pos"},
        {"id": "3", "text": "no", "label": "pos"},
    ]


def test_an_error_names_the_flag_that_settles_it(tmp_path):
    path = tmp_path / "data.csv"
    path.write_text("opinion,verdict\na b,x\nc d,y\ne f,x\n")
    with pytest.raises(InputError, match="`--header` or `--no-header`"):
        inspect(path)
    with pytest.raises(InputError, match="`--encoding`: 'klingon' is not an encoding"):
        inspect(path, "--encoding", "klingon")
    result = inspect(path, "--rows", "--header", "--text-column", "2", "--label-column", "opinion")
    assert json.loads(result.stdout.splitlines()[0]) == {"text": "x", "label": "a b"}


def test_tagged_tokens_are_detected(tmp_path):
    (tmp_path / "data.tsv").write_text("Ada\tB-PER\nran\tO\n")
    summary = json.loads(inspect(tmp_path / "data.tsv", "--json").stdout)
    assert (summary["kind"], summary["tokens"], summary["labels"]) == ("ner", 2, {"PER": 1})
    assert "Ada/B-PER ran" in inspect(tmp_path / "data.tsv").stdout


def test_a_folder_is_a_corpus_with_its_skipped_files(tmp_path):
    (tmp_path / "law.txt").write_text("Art. 1\nFine")
    (tmp_path / "logo.png").write_text("x")
    summary = json.loads(inspect(tmp_path, "--json").stdout)
    assert (summary["files"], summary["skipped"][0]["name"]) == (1, "logo.png")
    assert json.loads(inspect(tmp_path / "*.txt", "--rows").stdout)["text"] == "Art. 1\nFine"
