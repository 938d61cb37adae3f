import json
import sys

import pytest

from sarto.configs.errors import InputError
from sarto.launcher import api
from sarto.launcher.exporting import export
from sarto.launcher.submit.launch import intend
from sarto.launcher.workspace.runs import Workspace
from tests.conftest import SMALL_MODEL
from tests.user import REQUESTS

WRITES = """\
import os, sys
os.chdir(sys.argv[1])
open("kept.arrow", "w").write("rows")
os.symlink("kept.arrow", "latest"), os.symlink("nowhere", "dead"), os.symlink(".", "loop")
"""


@pytest.mark.slow
def test_each_variants_recipe_pins_the_base_and_gives_the_same_stages_elsewhere(tmp_path, small_model):
    recipe = {
        "tasks": {"requests": REQUESTS},
        "encoders": {"small": {"base": SMALL_MODEL}},
        "vary": {"report.metric": ["accuracy", "macro_f1"]},
    }
    folder = api.run(recipe, "local", workspace=tmp_path / "runs")
    out = tmp_path / "out"
    assert not export(folder, out).warnings
    for place in (out, out / "variants/1", out / "variants/2"):
        assert api.load_recipe(place / "recipe.yaml").encoders["small"].revision == small_model.name
        assert (place / "report.html").read_text() == (
            folder / place.relative_to(out) / "report.html"
        ).read_text()
        saved = api.load_recipe(folder / place.relative_to(out) / "recipe.yaml")
        assert saved.encoders["small"].revision == small_model.name
    assert f"revision `{small_model.name}`" in (out / "encoders/small/README.md").read_text()
    again = intend(
        api.load_recipe(out / "recipe.yaml"), api.load_site("local"), Workspace(tmp_path / "other")
    )
    stages = json.loads((folder / "plan.json").read_text())["stages"]
    assert [stage.key for stage in again.plan.stages] == [stage["key"] for stage in stages]


@pytest.mark.slow
def test_a_scripts_output_is_copied_whole_and_its_dead_links_are_named(tmp_path, monkeypatch):
    (tmp_path / "code").mkdir()
    (tmp_path / "code/write.py").write_text(WRITES)
    monkeypatch.chdir(tmp_path / "code")
    script = {"command": [sys.executable, "write.py", "{out}"], "resources": "corpus"}
    folder = api.run({"scripts": {"mine": script}}, "local", workspace=tmp_path / "runs")
    warnings = export(folder, tmp_path / "out").warnings
    assert sorted(warning.split()[0] for warning in warnings) == ["scripts/mine/dead", "scripts/mine/loop"]
    copied = {p.name: p.read_text() for p in (tmp_path / "out/scripts/mine").iterdir() if not p.is_symlink()}
    assert copied == {"kept.arrow": "rows", "latest": "rows"}


def test_a_run_with_nothing_finished_is_refused(tmp_path):
    workspace = Workspace(tmp_path / "runs")
    intent = intend(api.load_recipe({"tasks": {"t": REQUESTS}}), api.load_site("local"), workspace)
    workspace.store.path.mkdir(parents=True, exist_ok=True)
    run = workspace.save_run(intent.recipe, intent.plan.stages, intent.plan.links)
    with pytest.raises(InputError, match="No stage of run has finished"):
        export(run.folder, tmp_path / "out")
