import json
import shutil

import numpy as np
import pytest
from scipy import stats

from sarto.configs.loading.load import load_recipe
from sarto.jobs.reporting.table import Table
from sarto.jobs.runtime.curves import Curves
from sarto.launcher.compare.comparison import compare
from sarto.launcher.compare.settings import differences, short_names
from sarto.launcher.compare.tables import brief, comparison_parts
from sarto.launcher.report.gather import gather
from sarto.launcher.report.write import write_report
from tests.computed_run import computed_run
from tests.scored_corpus import domain_sentences
from tests.tiny_models import tiny_model

WORDS = ["awful", "poor", "fair", "good", "great"]


@pytest.fixture
def rated(tmp_path):
    """Makes runs of a regression, which leads with a metric that is better when lower."""
    for seed, name in enumerate(("train", "dev", "other")):
        random = np.random.default_rng(seed)
        rows = [
            f"{WORDS[n]} {random.integers(10**6)},{n + random.normal(0, 0.5):.2f}"
            for n in random.integers(5, size=150)
        ]
        (tmp_path / f"{name}.csv").write_text("\n".join(["text,label", *rows]))
    task = {"kind": "regression", "train": tmp_path / "train.csv", "dev": tmp_path / "dev.csv"}
    groups = {
        "tried": {"task": "t", "model": "linear"},
        "same": {"task": "t", "model": "linear", "linear_c": 3},
    }
    recipe = {"tasks": {"t": task}, "finetune": groups, "report": {"metric": "mae"}}
    return lambda *overrides: computed_run(tmp_path / "runs", load_recipe(recipe, overrides))


def texts(comparison, name):
    [table] = [block for block in brief(comparison) if isinstance(block, Table) and block.name == name]
    return [[cell.text for cell in row] for row in table.rows]


def errors(run):
    lines = (run.folder / "finetune/tried/linear-seed1/predictions/dev.jsonl").read_text().splitlines()
    return np.array([abs(row["value"] - row["gold"]) for row in map(json.loads, lines)])


@pytest.mark.slow
def test_the_paired_interval_is_scipys_and_a_lower_error_is_better(rated):
    weak, strong = rated("name=weak", "finetune.tried.linear_c=0.1"), rated("name=strong")
    comparison = compare([weak, strong])
    assert [run["settings"] for run in comparison["runs"]] == [
        {"finetune.tried.linear_c": c} for c in (0.1, 1)
    ]
    first, second, shared = comparison["splits"][0]["scores"]
    gaps = errors(strong) - errors(weak)
    expected = stats.bootstrap([gaps], np.mean, method="percentile", rng=0).confidence_interval
    assert second["versus"]["difference"] == pytest.approx(gaps.mean(), abs=1e-4)
    assert second["versus"]["interval"] == pytest.approx(expected, abs=0.1 * (expected.high - expected.low))
    assert (first["versus"], shared["versus"], shared["runs"]) == (None, None, ["weak", "strong"])
    rows = texts(comparison, "compare.scores.t.dev")
    assert [row[:3] + row[-1:] for row in rows] == [
        ["tried", "weak", "0.1", ""],
        ["tried", "strong", "1.0", "better"],
        ["same", "all", "any", ""],
    ]
    assert float(rows[1][3]) == pytest.approx(errors(strong).mean(), abs=1e-3)
    seconds = {
        stage.key: run.store.manifest(stage.entry)["seconds"]
        for run in (weak, strong)
        for stage in run.stages[:-1]
    }
    assert 3600 * comparison["hours"]["wall"] == pytest.approx(sum(seconds.values()))
    assert comparison["hours"]["wall"] < sum(run["hours"]["wall"] for run in comparison["runs"])
    assert comparison["warnings"] == []


@pytest.mark.slow
def test_only_the_same_rows_are_paired_and_a_purged_run_keeps_its_scores(rated, tmp_path):
    first = rated("name=first")
    retrained = rated(
        "name=retrained",
        f"tasks.t.train={tmp_path}/other.csv",
        "finetune.new={task: t, model: linear, linear_c: 9}",
    )
    elsewhere = rated("name=elsewhere", f"tasks.t.dev={tmp_path}/other.csv")
    comparison = compare([first, retrained, elsewhere])
    paired, apart = comparison["splits"]
    best = min((score for score in paired["scores"] if score["runs"] == ["first"]), key=lambda s: s["mean"])
    against = [(s["model"], s["versus"]["model"]) for s in paired["scores"] if s["versus"]]
    assert against == [("tried", "tried"), ("same", "same"), ("new", best["model"])]
    assert [(score["runs"], score["versus"]) for score in apart["scores"]] == [(["elsewhere"], None)] * 2
    assert "dev rows of t differ between runs (first, retrained / elsewhere)" in comparison["warnings"][0]

    write_report(retrained, gather(retrained), retrained.folder)
    shutil.rmtree(retrained.output(retrained.select("finetune/tried")[0]))
    purged = compare([first, type(retrained)(retrained.folder, retrained.store)])
    assert purged["splits"][0]["scores"][1] == paired["scores"][1] | {"versus": None}
    assert "Some files of retrained are no longer in the store" in purged["warnings"][-1]


@pytest.mark.slow
def test_losses_under_other_vocabularies_or_masks_get_a_warning_and_charts_of_their_own(tmp_path):
    (tmp_path / "pa.txt").write_text("\n".join(domain_sentences("pa", 150)))
    recipe = {
        "corpora": {"c": {"domains": {"pa": tmp_path / "pa.txt"}, "held_out": 0.1}},
        "encoders": {"e": {"base": tiny_model(tmp_path / "tiny"), "pretrain": {"corpus": "c"}}},
    }

    def begun(name, *overrides):
        run = computed_run(
            tmp_path / "runs", load_recipe(recipe, [f"name={name}", *overrides]), ["tokenize/e"]
        )
        curves = Curves(run.record(*run.select("pretrain")))
        curves.add(0, held_out_loss=len(name))
        curves.close()
        return run

    plain, faster = begun("plain"), begun("faster", "encoders.e.pretrain.lr=1e-3")
    wider = begun("wider", "encoders.e.vocab={corpus: c, new_terms: 4}")
    denser = begun("denser", "encoders.e.pretrain.mask_probability=0.3")
    assert compare([plain, faster])["warnings"] == []
    assert "they have different vocabularies. " in compare([plain, wider])["warnings"][0]
    assert "they have different masking. " in compare([plain, denser])["warnings"][0]
    comparison = compare([plain, wider, faster])
    assert [
        (loss["runs"], loss["scale"], loss["curve"][0]["held_out_loss"]) for loss in comparison["losses"]
    ] == [
        (["plain"], 1, 5),
        (["faster"], 1, 6),
        (["wider"], 2, 5),
    ]
    [part] = [part for part in comparison_parts(comparison) if part.title == "Held-out loss"]
    assert [chart.caption for chart in part.blocks[1:]] == [
        f"Loss on held-out text, scale {n}." for n in (1, 2)
    ]


def test_a_section_that_only_some_recipes_have_is_one_difference():
    recipes = [
        {"a": {"b": None, "c": 1}},
        {"a": {"b": {"x": 1, "y": 2}, "c": 1}},
        {"a": {"b": {"x": 1, "y": 3}, "c": 1}},
    ]
    assert dict(differences(recipes)) == {"a.b": [None, True, True], "a.b.y": [None, 2, 3]}
    assert list(short_names(["e.a.pretrain.lr", "e.b.pretrain.lr", "f.main.lr"]).values()) == [
        "a.pretrain.lr",
        "b.pretrain.lr",
        "main.lr",
    ]
