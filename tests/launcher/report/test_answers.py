"""What the report says first, on runs of the linear model and on results that are edited to each case."""

import copy
import csv
import json

import pytest

from sarto.configs.errors import InputError
from sarto.configs.loading.load import load_recipe
from sarto.configs.row_names import row_names
from sarto.launcher.compare.comparison import compare
from sarto.launcher.compare.tables import comparison_parts
from sarto.launcher.report.gather import answers_in, gather
from sarto.launcher.report.page import render
from sarto.launcher.report.write import write_report
from tests.computed_run import computed_run
from tests.readability import assert_readable
from tests.synthetic_tasks import task_files

pytestmark = pytest.mark.slow

CLASSES = [f"{a}{b}{a}{b}" for a in "bcdfghj" for b in "klmnpqrstvw"]


@pytest.fixture(scope="module")
def linear(tmp_path_factory):
    """Makes reported runs. `easy` is solved without a mistake. In `many`, 20 of 77 classes are mistaken."""
    folder = tmp_path_factory.mktemp("linear")

    def task(name, classes, repeats, swapped=0):
        train = [{"text": f"{label} {n}", "label": label} for label in classes for n in range(5)]
        dev = [
            {"text": f"{classes[place + 1] if 50 <= place < 50 + swapped else label} x{n}", "label": label}
            for place, label in enumerate(classes)
            for n in range(repeats)
        ]
        return task_files(folder / name, train=train, dev=dev)

    groups = {"one": {"task": "easy"}, "two": {"task": "easy", "linear_c": 2}, "wide": {"task": "many"}}
    recipe = {
        "tasks": {"easy": task("easy", CLASSES[:2], 40), "many": task("many", CLASSES, 2, swapped=20)},
        "finetune": {name: {**group, "model": "linear"} for name, group in groups.items()},
        "ensembles": {"both": {"members": ["one", "two"]}},
    }

    def run(*overrides):
        made = computed_run(folder / "runs", load_recipe(recipe, overrides))
        write_report(made, gather(made), made.folder)
        return made

    return run


@pytest.fixture(scope="module")
def plain(linear):
    return linear("name=plain")


def cells(page, table):
    rows = page.locator(f"[id='{table}'] tbody tr").all()
    return [row.locator("td").all_inner_texts() for row in rows]


def said(results):
    return [f"{answer.lead} {answer.text}".strip() for answer in answers_in(results)[1]]


def test_a_perfect_score_and_two_models_that_agree_claim_no_certainty(page, plain):
    page.goto((plain.folder / "report.html").as_uri())
    assert "is 100.00 (95% CI 95.4–100.0)." in page.locator(".answer").first.inner_text()
    assert cells(page, "comparison.easy.dev")[0] == ["two", "+0.00", "-3.46 to +3.46", "not clear"]


def test_of_77_classes_the_most_confused_are_shown_with_a_note(page, plain):
    page.goto((plain.folder / "report.html").as_uri())
    rows = cells(page, "confusion.many.dev.wide")
    assert [row[0] for row in rows] == [f"{n}. {label}" for n, label in enumerate(CLASSES[50:66], 1)]
    assert [row[1:].index("2") for row in rows] == list(range(1, 17))
    assert page.locator("[id='confusion.many.dev.wide'] th").last.inner_text() == "Other"
    assert (
        "Of 77 classes, it shows the 16" in page.locator("[id='confusion.many.dev.wide'] .note").inner_text()
    )
    assert_readable(page)


def test_any_row_is_a_baseline_by_its_printed_name_and_compare_claims_no_certainty(
    page, linear, plain, tmp_path
):
    other = linear("name=other", "report.baselines=both (vote)", "finetune.one.linear_c=3")
    with (other.folder / "tables/comparison.easy.dev.csv").open() as file:
        assert [row["Model"] for row in csv.DictReader(file)] == ["one", "two"]

    # As a release stored it.
    stored = json.loads((file := other.folder / "results.json").read_text())
    stored["tasks"]["easy"]["models"][0]["scores"]["dev"]["weighted_f1"]["interval"] = [1.0, 1.0]
    file.write_text(json.dumps(stored))
    other.store.path.joinpath(other.stages[-2].entry, "manifest.json").unlink()
    comparison = compare([plain, type(other)(other.folder, other.store)])
    first, second, *_ = comparison["splits"][0]["scores"]
    assert first["interval"] == second["interval"] == pytest.approx([0.9542, 1], abs=1e-4)
    (tmp_path / "page.html").write_text(render("both", comparison_parts(comparison)))
    page.goto((tmp_path / "page.html").as_uri())
    assert "On easy, one in run plain has the best dev score." in page.locator("section p").first.inner_text()
    assert cells(page, "compare.scores.easy.dev")[1][-2:] == ["-3.46 to +3.46", "not clear"]
    assert_readable(page)


def test_the_names_of_baselines_are_those_of_the_tables_and_a_wrong_one_is_refused(reported, recipe, results):
    printed = {(name, model["name"]) for name, task in results["tasks"].items() for model in task["models"]}
    assert set(row_names(recipe).values()) == printed
    file = reported.folder / "recipe.yaml"
    assert load_recipe(file, ["report.baselines=[main/adapted, tags]"]).report.baselines
    with pytest.raises(InputError, match=r"no model 'main/adaptd'\. Did you mean 'main/adapted'"):
        load_recipe(file, ["report.baselines=main/adaptd"])
    with pytest.raises(InputError, match="one baseline"):
        load_recipe(file, ["report.baselines=[main/adapted, final (vote)]"])


@pytest.mark.parametrize(
    ("ends", "relation"),
    [
        ([0.01, 0.2], "is better than"),
        ([-0.2, -0.01], "is worse than"),
        ([0, 0.2], "is not clearly different from"),
    ],
)
def test_the_answer_follows_the_paired_interval_on_test(results, ends, relation):
    results = copy.deepcopy(results)
    results["tasks"]["topics"]["models"][2]["scores"]["test"]["weighted_f1"]["versus_base"]["interval"] = ends
    assert said(results)[0].startswith(f"On topics, adapted {relation} its base, tiny. Weighted F1 on test")


def test_it_warns_only_of_groups_where_most_models_peaked_at_their_last_epoch(results):
    results = copy.deepcopy(results)
    results["tasks"]["acts"]["peaks"] = {}
    results["tasks"]["topics"]["peaks"] = {
        "half": {"models": 4, "at_last_epoch": 2},
        "most": {"models": 3, "at_last_epoch": 2},
    }
    [warning] = [text for text in said(results) if "last epoch" in text]
    assert "last epoch: 2 of 3 in the group most. " in warning


def test_a_missing_base_is_asked_for_and_without_a_task_pretraining_answers(results):
    results = copy.deepcopy(results)
    for model in results["tasks"]["topics"]["models"]:
        model.get("base", {})["model"] = None
        for scores in model["scores"].values():
            scores["weighted_f1"].pop("versus_base", None)
    assert "To see whether adapting helped, also fine-tune tiny on topics." in said(results)
    [answer] = said(results | {"tasks": {}})
    assert f"to {results['pretraining']['adapted']['held_out_loss_after']:.3f}." in answer
