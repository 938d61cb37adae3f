import json
import shutil

import pytest
from typer.testing import CliRunner

from sarto.configs.loading.load import load_recipe
from sarto.configs.records import write_record
from sarto.configs.schema.site import Site
from sarto.corpus.shards.sources import survey
from sarto.jobs.stages import shard
from sarto.jobs.stages.search.report import ledger_file
from sarto.launcher import api
from sarto.launcher.cli import app
from sarto.launcher.compare.comparison import compare
from sarto.launcher.monitor.dashboard.access import Tokens
from sarto.launcher.monitor.dashboard.app import create_app
from sarto.launcher.monitor.dashboard.runs import read_runs
from sarto.launcher.planning.grouping import plan_jobs
from sarto.launcher.submit.launch import intend
from sarto.launcher.tracking.collecting import collect
from sarto.launcher.tracking.tracker import CurvePoint
from sarto.launcher.workspace.garbage import find_garbage
from sarto.launcher.workspace.runs import Workspace
from tests.computed_run import computed_run
from tests.user import QUICK, REQUESTS, User

C = "finetune.ngrams.linear_c"


def test_variants_share_what_they_have_in_common_and_get_jobs_of_their_own_for_the_rest(
    tmp_path, small_model, capsys
):
    values = {
        "tasks": {"requests": REQUESTS},
        "encoders": {"tapt": {"base": small_model, "pretrain": {"task": "requests"}}},
        "finetune": {"main": {"task": "requests", "encoders": "tapt", "seeds": [1, 2]}},
    }
    vary = {"encoders.tapt.pretrain.lr": [1e-4, 5e-4], "finetune.main.epochs": [2, 3]}
    site = Site(resources={"pretrain/tapt": {"qos": "long"}, "report": {"qos": "short"}})

    def planned(*overrides, **more):
        return intend(load_recipe(values | more, overrides), site, Workspace(tmp_path), ["pretrain/tapt"])

    intent = planned(vary=vary)
    alone = planned("encoders.tapt.pretrain.lr=5e-4", "finetune.main.epochs=2")
    assert intent.variants[2].stages == alone.plan.stages
    assert [stage.name for stage in intent.redo] == ["pretrain/tapt/variant.1", "pretrain/tapt/variant.3"]
    jobs = plan_jobs([stage for stage in intent.plan.stages if stage.kind not in ("base", "task")], site)
    assert sorted((job.stages[0].kind, len(job.stages), job.resources.qos) for job in jobs) == [
        *[("pretrain", 1, "long")] * 2,
        *[("report", 1, "short")] * 5,
        ("tokenize", 1, None),
        *[("trial", 2, None)] * 4,
    ]
    assert capsys.readouterr().err == ""
    planned(vary={"encoders.tapt.pretrain.zero_stage": [0, 1]})
    assert "nothing that changes a result (2 is 1)" in capsys.readouterr().err


def test_a_corpus_is_surveyed_once_for_all_variants_that_agree_on_it(tmp_path, monkeypatch):
    (tmp_path / "a.txt").write_text("Some text.")
    surveyed = []
    monkeypatch.setattr(shard, "survey", lambda corpus: surveyed.append(corpus.held_out) or survey(corpus))
    vary = {"corpora.c.held_out": [0.1, 0.2], C: [1, 2, 3]}
    recipe = load_recipe(QUICK | {"corpora": {"c": {"domains": {"a": tmp_path / "a.txt"}}}, "vary": vary})
    intend(recipe, Site(), Workspace(tmp_path / "runs"))
    assert surveyed == [0.1, 0.2]


def test_the_dashboard_draws_the_sweep_of_each_variant(tmp_path):
    search = "finetune.ngrams.search={space: {linear_c: {choice: [0.01, 1]}}}"
    recipe = load_recipe(QUICK, [search, "vary.finetune.ngrams.metric=[accuracy, macro_f1]"])
    intent = intend(recipe, Site(backend="local"), workspace := Workspace(tmp_path))
    run = workspace.save_run(recipe, intent.plan.stages, intent.plan.links, intent.variants)
    trial = {"number": 1, "state": "finished", "score": 0.5, "curve": [{"epoch": 1, "score": 0.5}]}
    (file := ledger_file(run, run.select("search")[1])).parent.mkdir(parents=True)
    write_record(file, {"winner": 1, "trials": [trial | {"settings": {}, "encoder": None, "error": None}]})
    [chart], _ = read_runs(workspace).by_name["run"].curves
    assert chart.caption.startswith("Variant 2. search/ngrams")


@pytest.mark.slow
def test_each_variant_is_a_run_and_the_report_compares_them(tmp_path):
    user, recipe = User(tmp_path), {**QUICK, "ensembles": {}, "name": "recipe"}
    workspace = Workspace(user.workspace)

    def sarto(*words):
        return CliRunner().invoke(app, words, env=user.env, catch_exceptions=False).stdout

    # The store then has the second variant whole, with its report, from a recipe that is to be replaced.
    computed_run(user.workspace, load_recipe(recipe))
    api.run(recipe, "local", workspace=user.workspace)
    printed = sarto("run", str(tmp_path / user.write(recipe)), f"vary.{C}=[0.0001,1]")
    assert "ngrams.linear_c" in printed
    assert len(list(workspace.store.path.glob("jobs/linear-*"))) == 1

    folder, names = user.workspace / "recipe", ["recipe", "recipe/variants/1", "recipe/variants/2"]
    own = [api.results(name, workspace=user.workspace) for name in names]
    assert [results["run"] for results in own] == names
    assert [(s["name"], s["state"]) for s in json.loads(sarto("status", "--json"))["runs"]] == [
        (n, "done") for n in names
    ]
    [dev] = own[0]["comparison"]["splits"]
    means = [
        results["tasks"]["requests"]["models"][0]["scores"]["dev"]["weighted_f1"]["mean"]
        for results in own[1:]
    ]
    assert [score["mean"] for score in dev["scores"]] == means
    assert json.loads(sarto("compare", "recipe", "--json")) == {
        "format": 1,
        **own[0]["comparison"],
    }
    assert "2 done 1.0" in " ".join(sarto("status", "recipe").split())
    assert "Settings that differ" in (folder / "report.html").read_text()
    assert "Published finetune/ngrams" in sarto("logs", names[1], "finetune")
    assert api.predict(folder / "variants/1/finetune/ngrams/linear-seed1", ["a pothole"])
    client = create_app(workspace, tokens := Tokens(metrics="m" * 32)).test_client()
    client.get("/", query_string={"token": tokens.page})
    for page in ("", "/report", "/logs/report"):
        assert [client.get(f"/runs/{name}{page}").status_code for name in names] == [200] * 3
    assert client.get(f"/runs/{names[1]}/report").data == (folder / "variants/1/report.html").read_bytes()

    # Other values move the variants into the history, where they still open and keep their models.
    api.run(load_recipe(recipe | {"vary": {C: [1, 0.0001]}}), "local", workspace=user.workspace)
    assert api.results(folder)["comparison"]["splits"][0]["scores"][0]["mean"] == means[1]
    assert api.results(folder / "variants/2")["tasks"] == own[1]["tasks"]
    assert (folder / "history/2/variants/1/finetune/ngrams/linear-seed1/scores.json").exists()
    api.run(recipe, "local", workspace=user.workspace)
    assert not (folder / "variants").exists()
    assert not [path for path in find_garbage(workspace) if path.parent.name == "linear"]
    shutil.rmtree(folder / "history")
    assert len([path for path in find_garbage(workspace) if path.parent.name == "linear"]) == 1


@pytest.mark.slow
def test_a_scripts_parameter_varies_and_its_metrics_are_compared_and_tracked(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "score.sh").write_text('echo "{\\"step\\": 5, \\"gain\\": $1}" >> "$SARTO_METRICS"\n')
    script = {"command": ["sh", "score.sh", "{size}"], "resources": "corpus"}
    folder = api.run(
        {"scripts": {"s": script}, "vary": {"scripts.s.params.size": [3, 7]}}, "local", workspace="runs"
    )

    compared = api.results(folder)["comparison"]["scripts"]
    assert [(one["runs"], one["metrics"]["gain"]) for one in compared] == [(["1"], 3), (["2"], 7)]
    assert (folder / "tables/compare.script.s.csv").read_text().splitlines()[2].startswith("2,7,1,7")
    tracked = [
        each for each in collect(Workspace(tmp_path / "runs").find_run("run")) if each.kind == "script"
    ]
    assert [(t.settings["params.size"], t.results["final/gain"], t.curves) for t in tracked] == [
        (size, size, [CurvePoint(5, {"gain": size})]) for size in (3, 7)
    ]

    with (tmp_path / "score.sh").open("a") as file:
        file.write("# Edited.\n")
    other = api.run(
        {"name": "b", "scripts": {"b": script | {"params": {"size": 3}}}}, "local", workspace="runs"
    )
    compared = compare([Workspace(tmp_path / "runs").find_run(run) for run in (folder / "variants/2", other)])
    assert [run["settings"] for run in compared["runs"]] == [{"scripts.s.params.size": n} for n in (7, 3)]
    assert [(one["script"], one["metrics"]["gain"]) for one in compared["scripts"]] == [("s", 7), ("s", 3)]
    assert compared["warnings"] == ["Files that the script s uses differ between runs: score.sh."]
