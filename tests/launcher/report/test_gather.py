import json
from importlib import metadata

import numpy as np
import pytest
from sklearn.metrics import f1_score

from sarto.launcher.report.gather import gather
from sarto.launcher.report.page import compute_table
from sarto.launcher.report.write import write_report
from tests.computed_run import computed_run

pytestmark = pytest.mark.slow


def models_of(results, task="topics"):
    return {model["name"]: model for model in results["tasks"][task]["models"]}


def predictions(folder, split):
    rows = map(json.loads, (folder / "predictions" / f"{split}.jsonl").read_text().splitlines())
    return np.array([(row["gold"], row["label"]) for row in rows]).T


def test_scores_are_the_mean_and_spread_of_each_seeds_predictions(reported, results):
    model = models_of(results)["main/adapted"]
    for split in ("dev", "test"):
        pairs = [predictions(reported.folder / run["stage"], split) for run in model["runs"]]
        seeds = [f1_score(*pair, average="weighted") for pair in pairs]
        assert seeds[0] != seeds[1]
        score = model["scores"][split]["weighted_f1"]
        assert [run["scores"][split]["weighted_f1"] for run in model["runs"]] == pytest.approx(seeds)
        assert (score["mean"], score["sd"]) == pytest.approx((np.mean(seeds), np.std(seeds, ddof=1)))
        assert score["interval"][0] < score["mean"] < score["interval"][1]
        assert np.sum(model["scores"][split]["confusion"]) == 2 * len(pairs[0][0])


def test_the_linear_model_is_the_floor_and_the_default_baseline(results):
    models = models_of(results)
    assert list(models) == ["ngrams", "main/tiny", "main/adapted", "swept", "final (vote)", "picked (greedy)"]
    assert results["tasks"]["topics"]["baseline"] == "ngrams"
    floor, vote = (models[name]["scores"]["dev"]["weighted_f1"] for name in ("ngrams", "final (vote)"))
    assert vote["versus_baseline"]["difference"] == pytest.approx(vote["mean"] - floor["mean"])
    assert "versus_baseline" not in floor


def test_an_adapted_encoder_is_paired_with_its_base_as_with_a_baseline(results, half_reported):
    assert models_of(results)["main/adapted"]["base"] == {
        "encoder": "tiny",
        "model": "main/tiny",
        "other_settings": [],
    }
    assert "base" not in models_of(results)["main/tiny"]
    half = models_of(json.loads((half_reported.folder / "results.json").read_text()))
    score = half["main/adapted"]["scores"]["dev"]["accuracy"]
    assert score["versus_base"] == score["versus_baseline"]


def test_the_majority_class_is_scored(reported, results, odd_labels):
    gold, _ = predictions(reported.folder / "ensembles/final", "dev")
    majority = results["tasks"]["topics"]["majority"]
    assert majority["label"] == odd_labels[0]
    assert majority["scores"]["dev"]["accuracy"] == pytest.approx((gold == odd_labels[0]).mean())


def test_what_dev_picked_is_marked_and_an_ensemble_inherits_it(results):
    assert {name: model["picked_on_dev"] for name, model in models_of(results).items()} == {
        "ngrams": [],
        "main/tiny": ["epoch"],
        "main/adapted": ["epoch"],
        "swept": ["epoch", "settings"],
        "final (vote)": ["epoch"],
        "picked (greedy)": ["epoch", "settings", "members"],
    }


def test_repeated_rows_are_counted_and_the_others_scored(reported, results):
    gold, answers = predictions(reported.folder / "finetune/ngrams/linear-seed1", "dev")
    assert results["tasks"]["topics"]["splits"]["dev"] == {"rows": 120, "labelled": True, "seen_in_train": 10}
    unseen = models_of(results)["ngrams"]["scores"]["dev"]["unseen"]
    assert unseen["macro_f1"]["mean"] == pytest.approx(f1_score(gold[:-10], answers[:-10], average="macro"))


def test_a_swept_group_shows_its_winner(results):
    sweep, model = results["sweeps"]["swept"], models_of(results)["swept"]
    winner = sweep["trials"][sweep["winner"] - 1]
    assert model["encoder"] == winner["encoder"]
    assert model["settings"]["batch_size"] == winner["settings"]["batch_size"]


def test_a_partial_group_and_its_ensemble_do_not_pass_for_whole(half_reported):
    results = json.loads((half_reported.folder / "results.json").read_text())
    assert (results["complete"], results["missing"]) == (
        False,
        ["finetune/main/tiny-seed3", "ensemble/final"],
    )
    models = models_of(results)
    states = {name: (m["complete"], len(m["runs"]), m["planned"]) for name, m in models.items()}
    assert (states["main/tiny"], states["main/adapted"]) == ((False, 2, 3), (True, 3, 3))
    assert (states["final (vote)"], models["final (vote)"]["scores"]) == ((False, 0, 1), {})
    for file in ("scores.topics.dev.csv", "f1.topics.dev.csv", "comparison.topics.dev.md"):
        assert "2 of 3 seeds" in (half_reported.folder / "tables" / file).read_text()


def test_the_recipe_chooses_the_baseline_and_the_metric(half_reported):
    title = (half_reported.folder / "tables/comparison.topics.test.md").read_text().splitlines()[0]
    assert "Macro F1 against main/tiny" in title


def test_a_run_with_little_or_nothing_done_gets_a_report(recipe, tmp_path):
    starts = ["base/tiny", "shard/bureau", "finetune/ngrams/linear-seed1"]
    for leave_out, tasks in (([*starts, "task/topics", "task/acts"], []), (starts, ["topics", "acts"])):
        run = computed_run(tmp_path, recipe, leave_out)
        results = gather(run)
        write_report(run, results, run.folder)
        assert list(results["tasks"]) == tasks
        assert len(results["missing"]) == len(run.stages) - 1 - len(tasks)
        assert "This run is unfinished" in (run.folder / "report.html").read_text()


def test_the_same_run_gives_the_same_files_and_results_hold_no_path(reported, recipe, tmp_path):
    write_report(reported, gather(reported), tmp_path)
    for file in tmp_path.rglob("*.*"):
        assert file.read_bytes() == (reported.folder / file.relative_to(tmp_path)).read_bytes()
    assert str(tmp_path.parent) not in (tmp_path / "results.json").read_text()


def test_it_says_where_the_base_came_from_and_what_made_each_stage(results):
    stages = {stage["name"]: stage for stage in results["stages"]}
    assert stages["base/tiny"]["origin"] == {"model": "tiny", "revision": None}
    assert stages["pretrain/adapted"]["versions"]["torch"] == metadata.version("torch")


def test_two_names_for_one_result_cost_once():
    trial = {"kind": "trial", "key": "same", "seconds": 1800, "cpus": 8, "gpus": 0.5}
    table = compute_table({"stages": [{"name": "one", **trial}, {"name": "two", **trial}]})
    assert [cell.text for cell in table.rows[-1]] == ["all", "1", "0:30:00", "4.000", "0.250"]
