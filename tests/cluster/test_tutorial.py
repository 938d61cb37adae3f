"""The tutorial, as it is written: its recipe, its commands and its Python, in a shell on the login node."""

import ast
import csv
import json
import os
import re
import shutil
import sys
from pathlib import Path

import pytest

from sarto.configs.schema.values import PRESETS
from tests.user import ROOT

pytestmark = pytest.mark.slurm

SAMPLE = PRESETS / "demo"
PAGE = (ROOT / "docs/tutorial.md").read_text()


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGE, re.M | re.S)


def rows(file):
    return list(csv.DictReader(file.read_text("utf-8-sig").splitlines()))


@pytest.mark.usefixtures("small_model")
def test_the_tutorial_leads_from_a_csv_and_text_to_a_compared_and_exported_model(user):
    folder, site = user.folder, user.folder / "site.yaml"
    shutil.copytree(SAMPLE, folder / "text", ignore=shutil.ignore_patterns("*.csv", "*.md"))
    shutil.copy(SAMPLE / "routing_train.csv", folder / "train.csv")
    [recipe], [python] = blocks("yaml"), blocks("python")
    [example] = re.findall(r'classify\("(.*)"\)', python)
    (folder / "new.csv").write_text((SAMPLE / "routing_test.csv").read_text() + f"last,{example}\n")
    (folder / "first.yaml").write_text(recipe)
    del user.env["SARTO_SITE"], user.env["SARTO_WORKSPACE"]
    user.env["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"

    printed = {}
    for line in "".join(blocks("sh")).splitlines():
        printed[line] = user.shell("bash", "-c", line).stdout
        if line == "sarto init site":  # The edits that the page asks for on the sandbox.
            edited, count = re.subn("gpus_per_node: 2, ", "", site.read_text())
            assert count == 2
            site.write_text(edited.replace("cpus_per_node: 4", "cpus_per_node: 1"))

    doctor = printed["sarto doctor --site site.yaml"]
    assert "shared with node1, node2" in doctor
    assert "a sum over 2 ranks, by gloo on eth0" in doctor
    assert re.search(r"all-reduce at [1-9][\d.]* [kMG]B/s, over TCP sockets on eth0", doctor)
    assert "Ray starts and runs a task (nodes: 2, GPUs: 0)" in doctor
    results = json.loads((folder / "runs/first/results.json").read_text())
    assert results["complete"]
    pretraining = results["pretraining"]["adapted"]
    assert pretraining["held_out_loss_after"] < pretraining["held_out_loss_before"]
    task = results["tasks"]["mytask"]
    assert [model["name"] for model in task["models"]] == ["main/original", "main/adapted"]
    for model in task["models"]:
        assert model["name"] in printed["sarto report first"]
        assert model["scores"]["dev"]["accuracy"]["mean"] > task["majority"]["scores"]["dev"]["accuracy"]
    original, adapted = (model["scores"]["dev"]["weighted_f1"] for model in task["models"])
    assert adapted["versus_base"]["difference"] == pytest.approx(adapted["mean"] - original["mean"])
    assert "against its base" in printed["sarto report first"]

    predictions = rows(folder / "predictions.csv")
    assert [row["text"] for row in predictions] == [row["text"] for row in rows(folder / "new.csv")]
    assert {row["label"] for row in predictions} <= set(task["labels"])
    [answer] = ast.literal_eval(user.shell(sys.executable, "-c", python).stdout)
    last = predictions[-1]
    assert answer == {"label": last["label"], "score": pytest.approx(float(last["probability"]), abs=1e-3)}
