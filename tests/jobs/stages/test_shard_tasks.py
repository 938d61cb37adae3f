"""Corpora beside tasks, from the recipe to the report."""

import json

import pytest

from sarto.configs.errors import InputError
from sarto.configs.loading.load import load_recipe
from sarto.configs.records import read_record
from sarto.configs.schema.site import Site
from sarto.jobs.runtime.context import Context
from sarto.jobs.runtime.provenance import provenance
from sarto.jobs.stages import report
from sarto.jobs.stages.kinds import KINDS
from sarto.jobs.stages.shard import overlap
from sarto.jobs.store.run import Run
from sarto.launcher.planning.sizing import estimate_disk
from sarto.launcher.report.gather import gather
from sarto.launcher.submit.dispatch import run_here
from sarto.launcher.variants.planning import plan_variants
from sarto.launcher.workspace.runs import Workspace
from tests.computed_run import computed_run


def said(number):
    return f"La richiesta {number} riguarda il permesso numero {number} del comune."


def write_task(folder, train=range(8), labels="ab"):
    for split, numbers in (("train", train), ("dev", range(10, 14)), ("test", range(20, 25))):
        rows = "".join(f"{said(n)},{said(100 + n)},{labels[n % 2]}\n" for n in numbers)
        (folder / f"{split}.csv").write_text("premise,hypothesis,label\n" + rows)


@pytest.fixture
def folder(tmp_path):
    """The corpus has a training text, a dev text, and the second text of two test rows."""
    write_task(tmp_path)
    numbers = (1, 10, 120, 121, *range(500, 600))
    (tmp_path / "acts.txt").write_text("\n".join([*map(said, numbers), "No.", said(500)]))
    return tmp_path


def run_of(folder, name="run", **settings):
    corpus = {"domains": {"pa": "acts.txt"}, "min_chars": 5, "held_out": 0} | settings
    task = {split: f"{split}.csv" for split in ("train", "dev", "test")}
    recipe = {"name": name, "corpora": {"acts": corpus}, "tasks": {"asks": task}}
    (folder / "recipe.yaml").write_text(json.dumps(recipe))
    return computed_run(folder / "runs", load_recipe(folder / "recipe.yaml"))


def report_of(run):
    stage, store = run.stages[-1], run.store
    context = Context("report", KINDS["report"].read(stage), store.inputs(stage), store.scratch(stage))
    context.out.mkdir(parents=True)
    KINDS["report"].run(context)
    store.publish(stage, provenance(context.scratch))
    corpus = json.loads((run.folder / "results.json").read_text())["corpora"]["acts"]
    assert gather(Run(run.folder, store))["corpora"]["acts"] == corpus
    return corpus, (run.folder / "report.html").read_text()


def test_the_report_gives_the_overlap_and_measures_it_once(folder, monkeypatch):
    monkeypatch.setattr(report, "_QUICK_BYTES", 1000)
    first, another = run_of(folder), run_of(folder, "another")
    assert not report.is_quick(another.stages[-1], another.store)
    corpus, page = report_of(first)
    # Making a report again discards its own figures.
    assert [report.is_quick(run.stages[-1], run.store) for run in (first, another)] == [False, True]
    assert corpus["overlap"]["asks"] == {
        "sentences": 3,
        "splits": {"dev": {"rows": 4, "overlapping": 1}, "test": {"rows": 5, "overlapping": 2}},
        "examples": [{"text": said(number)} for number in (10, 120, 121)],
    }
    assert "1 of 4 dev rows and 2 of 5 test rows overlap" in page
    assert all(text in page for text in ("Removed: too short", "No.", "Removed: duplicates", said(500)))
    monkeypatch.delattr(overlap, "hash_words")
    assert report_of(another)[0] == corpus


def test_a_failure_to_measure_the_overlap_leaves_a_report(folder, monkeypatch):
    run = run_of(folder)
    monkeypatch.delattr(overlap, "hash_words")
    with pytest.raises(NameError):
        report_of(run)
    corpus = json.loads((run.folder / "results.json").read_text())["corpora"]["acts"]
    assert (corpus["domains"]["pa"]["sentences"], corpus["overlap"]) == (104, {})


def test_each_variant_measures_its_own_overlap_and_their_comparison_none(folder):
    run_of(folder)
    recipe = load_recipe(folder / "recipe.yaml", ["vary={corpora.acts.min_chars: [1, 5]}"])
    workspace = Workspace(folder / "runs")
    plan, variants = plan_variants(recipe, Site(backend="local"), [], workspace.store)
    workspace.save_run(recipe, plan.stages, plan.links, variants)
    for stage in plan.stages:
        if not workspace.store.is_current(stage):
            run_here(workspace.store, stage)
    reports = [workspace.store.folder(stage) for stage in plan.stages if stage.kind == "report"]
    assert [len(list(own.glob("record/overlap/*"))) for own in reports] == [1, 1, 0]


def test_the_disk_check_leaves_room_for_near_duplicates(folder):
    plain, near = (estimate_disk(run_of(folder, near_duplicates=on).of_kind("shard")) for on in (False, True))
    assert near / plain == pytest.approx(3.5 / 2.3, 0.01)


def test_excluding_removes_dev_and_test_texts_and_no_others(folder):
    corpus, page = report_of(run_of(folder, exclude_tasks="asks"))
    figures = corpus["domains"]["pa"]
    assert (figures["task_overlap"], figures["sentences"], corpus["overlap"]["asks"]["sentences"]) == (
        3,
        101,
        0,
    )
    assert figures["removed"]["task_overlap"] == [{"text": said(number)} for number in (10, 120, 121)]
    assert "Removed: task overlap" in page
    assert "overlap the training text" not in page


def test_the_corpus_is_made_again_only_for_other_dev_or_test_texts(folder):
    def shard(**settings):
        return run_of(folder, **settings).of_kind("shard")[0]

    plain, excluding = shard(), shard(exclude_tasks=["asks"])
    write_task(folder, train=range(2, 9), labels="yx")
    assert shard(exclude_tasks=["asks"]).key == excluding.key != plain.key
    (folder / "test.csv").write_text((folder / "test.csv").read_text().replace("120", "999"))
    assert shard(exclude_tasks=["asks"]).key != excluding.key
    assert shard().key == plain.key
    with pytest.raises(InputError, match="texts of the task asks have changed since"):
        KINDS["shard"].run(Context("shard", KINDS["shard"].read(excluding), {}, folder / "late"))
    with pytest.raises(InputError, match="there is no task 'ask'"):
        shard(exclude_tasks=["ask"])


def test_a_task_that_a_script_writes_is_awaited(folder):
    recipe = {
        "scripts": {"write": {"command": ["true"], "resources": "corpus"}},
        "corpora": {"acts": {"domains": {"pa": "acts.txt"}, "exclude_tasks": "asks", "held_out": 0}},
        "tasks": {"asks": {"train": {"script": "write", "path": "train.csv"}}},
    }
    (folder / "late.yaml").write_text(json.dumps(recipe))
    [stage] = computed_run(folder / "runs", load_recipe(folder / "late.yaml"), ["script/write"]).of_kind(
        "shard"
    )
    assert stage.inputs == {"task.0": "task/asks"}
    written = run_of(folder).folder / "tasks/asks"
    KINDS["shard"].run(Context("shard", KINDS["shard"].read(stage), {"task.0": written}, folder / "late"))
    assert read_record(folder / "late/out/corpus.json")["domains"]["pa"]["task_overlap"] == 3


@pytest.mark.parametrize(("files", "documents", "half_from"), [(1, 1, 1), (200, 40, 20)])
def test_the_report_says_when_few_documents_are_held_out(folder, files, documents, half_from):
    (folder / "acts").mkdir()
    for file in range(files):
        (folder / f"acts/{file}.txt").write_text("\n".join(map(said, range(1000 + file, 1200, files))))
    corpus, page = report_of(run_of(folder, domains={"pa": "acts"}, held_out=0.2))
    figures = corpus["domains"]["pa"]
    assert (figures["held_out_documents"], figures["held_out_half_from"]) == (documents, half_from)
    assert ("rest on few documents" in page) == (files == 1)
