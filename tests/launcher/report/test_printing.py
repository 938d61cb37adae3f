import copy
import io
import json
import shutil
import subprocess
import sys

import pytest
from rich.console import Console
from typer.testing import CliRunner

from sarto.launcher.cli import app
from sarto.launcher.report.printing import print_results

pytestmark = pytest.mark.slow


def printed(results):
    console = Console(file=io.StringIO(), width=80)
    print_results(results, console)
    return console.file.getvalue()


def test_at_80_columns_a_long_name_folds_and_no_figure_is_cut(results):
    results = copy.deepcopy(results)
    model = results["tasks"]["topics"]["models"][2]
    model["name"] = "a-group-with-a-long-name/and-an-encoder-with-a-longer-one"
    scores = [model["scores"]["dev"][metric] for metric in ("weighted_f1", "macro_f1", "accuracy")]
    text = printed(results)
    line = next(line for line in text.splitlines() if line.startswith("a-group"))
    assert all(f"{100 * score['mean']:.2f} ±{100 * score['sd']:.2f}" in line for score in scores)
    assert max(map(len, text.splitlines())) <= 80
    assert "…" not in text


def test_it_shows_each_part_of_the_run(results):
    text = " ".join(printed(results).split())
    parts = ("Corpus bureau", "New terms", "Pretraining", "Fill-mask words", "Sweeps", "micro average")
    for part in (*parts, "10 of the 120 dev rows", "picked (greedy) *†‡", "Weighted F1 against ngrams"):
        assert part in text
    assert "unfinished" not in text


def test_labels_cannot_drive_the_terminal(results):
    results = copy.deepcopy(results)
    task = results["tasks"]["acts"]
    task["warnings"] = ["\x1b]0;title\x07"]
    task["models"][0]["scores"]["dev"]["classes"][0]["label"] = "\x1b[2J[red]"
    text = printed(results)
    assert r"\x1b[2J[red]" in text
    assert "\x1b" not in text


def test_planning_watching_and_printing_results_import_nothing_heavy(reported):
    code = (
        "import json, sys; from sarto.launcher.report.printing import print_results;"
        "import sarto.launcher.submit.launch, sarto.launcher.monitor.status.view;"
        "print_results(json.load(open(sys.argv[1])));"
        "heavy = {'numpy', 'pyarrow', 'matplotlib', 'jinja2', 'torch', 'transformers', 'ray'};"
        "sys.exit(sorted(heavy & set(sys.modules)) or 0)"
    )
    done = subprocess.run([sys.executable, "-c", code, reported.folder / "results.json"], capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")


def test_the_command_writes_the_report_and_says_what_is_missing(half_reported):
    (half_reported.folder / "report.html").unlink()
    result = CliRunner().invoke(app, ["report", "half", "--workspace", str(half_reported.folder.parent)])
    text = " ".join(result.stdout.split())
    assert "Missing: finetune/main/tiny-seed3, ensemble/final." in text
    assert "report.html" in result.stderr
    assert (half_reported.folder / "report.html").is_file()


def test_the_command_prints_results_json_on_request(reported, results):
    assert json.loads(CliRunner().invoke(app, ["report", str(reported.folder), "--json"]).stdout) == results


def test_a_purge_does_not_cost_the_report_of_a_finished_run(reported, results, tmp_path):
    shutil.copytree(reported.folder.parent, tmp_path, symlinks=True, dirs_exist_ok=True)
    shutil.rmtree(tmp_path / "_store/trial")
    result = CliRunner().invoke(app, ["report", str(tmp_path / "whole")])
    assert "no longer in the store" in result.stderr
    assert "main/adapted" in result.stdout
    assert json.loads((tmp_path / "whole/results.json").read_text()) == results
