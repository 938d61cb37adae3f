"""When a stage is published as a copy of another, and when it must be computed."""

import json
import os

import pytest

from sarto.configs.loading.load import load_recipe, load_site
from sarto.jobs.stages.kinds import KINDS
from sarto.jobs.stages.reuse import FinishedWork
from sarto.jobs.store.manifest import entry_at
from sarto.jobs.store.store import Store
from sarto.jobs.sweep.ledger import Entry, write_ledger
from sarto.launcher.submit.launch import intend
from sarto.launcher.workspace.runs import Workspace
from tests.bare_stages import bare_stage
from tests.jobs.store.test_store import publish
from tests.user import User


def pretraining(store, tokens, content, identity="settings"):
    """Not yet made. It reads a finished stage with that identity and content."""
    publish(store, read := bare_stage("tokenize/a", "tokenize", tokens), content)
    return bare_stage("pretrain/a", "pretrain", identity, {"tokens": read})


def reused(store, stage):
    return FinishedWork(store).reuse_for(KINDS[stage.kind], stage)


@pytest.fixture
def store(tmp_path):
    store = Store(tmp_path / "_store")
    publish(store, pretraining(store, 1, "ids"), "weights")
    return store


def test_a_copy_is_finished_under_its_own_key_and_outlives_the_original(store):
    original, stage = pretraining(store, 1, "ids"), pretraining(store, 2, "ids")
    assert reused(store, stage)
    assert store.manifest(original.entry)["key"] == store.manifest(stage.entry)["reused"] == original.key
    store.discard(store.folder(original))
    assert store.is_current(stage)
    assert [(store.folder(stage) / name).read_text() for name in ("file", "record/timing")] == [
        "weights",
        "1 s",
    ]


def test_other_content_settings_or_versions_are_not_reused(store, monkeypatch):
    assert not reused(store, pretraining(store, 2, "other ids"))
    assert not reused(store, pretraining(store, 2, "ids", "other settings"))
    monkeypatch.setattr(KINDS["pretrain"], "version", 2)
    assert not reused(store, pretraining(store, 2, "ids"))


def test_a_purged_result_is_not_reused(store):
    (store.folder(pretraining(store, 1, "ids")) / "file").unlink()
    assert not reused(store, pretraining(store, 2, "ids"))


@pytest.mark.parametrize("was_copied", [True, False])
def test_redo_computes_it(store, was_copied):
    stage = pretraining(store, 2, "ids")
    assert not was_copied or reused(store, stage)
    store.remove(stage)
    assert not reused(store, stage)


@pytest.mark.parametrize("kind", ["trial", "linear"])
def test_a_seed_depends_only_on_its_sweeps_winner(store, kind):
    def seed(*scores):
        sweep = bare_stage("search/a", "search", scores)
        entries = [
            Entry(n, {"lr": n}, 0, "finished").scored({"score": s}, "max") for n, s in enumerate(scores)
        ]
        store.begin(sweep)
        write_ledger(store.scratch(sweep) / "out/search.json", entries)
        store.publish(sweep, {})
        return bare_stage("finetune/a", kind, 1, {"search": sweep})

    publish(store, seed(0.5, 0.7))
    assert reused(store, seed(0.5, 0.7, 0.6))
    assert not reused(store, seed(0.5, 0.7, 0.8))
    assert not reused(store, seed(0.5))


def test_of_several_results_the_newest_is_reused(store):
    """The user has redone the work under other keys, and so has turned the older results down."""
    for published, tokens in enumerate((2, 3, 4), 1):
        stage = pretraining(store, tokens, "ids")
        store.begin(stage)
        (store.scratch(stage) / "out/file").write_text(f"redone {published}")
        store.publish(stage, {"published": published})
        assert reused(store, later := pretraining(store, 10 + tokens, "ids"))
        assert (store.folder(later) / "file").read_text() == f"redone {published}"


def test_a_script_is_reused_only_with_the_values_that_it_was_run_with(tmp_path):
    """Its own key does not hold its sweep's `mode`, and its command gets 1 and 1.0 as different words."""
    (tmp_path / "train.sh").write_text("#!/bin/sh\n")
    (tmp_path / "train.sh").chmod(0o700)
    workspace = Workspace(tmp_path / "runs")
    store = workspace.store

    def script(mode, *values):
        search = {"metric": "m", "mode": mode, "method": "grid", "space": {"x": {"choice": list(values)}}}
        recipe = {"scripts": {"a": {"command": ["./train.sh", "{x}"], "params": {"x": 9}, "search": search}}}
        recipe = load_recipe(tmp_path / User(tmp_path).write(recipe))
        sweep, stage, _ = intend(recipe, load_site("local"), workspace).plan.stages
        entries = [Entry(n, {"x": x}, None, "finished") for n, x in enumerate(values, 1)]
        store.begin(sweep)
        scored = [entry.scored({"score": entry.settings["x"]}, mode) for entry in entries]
        write_ledger(store.scratch(sweep) / "out/search.json", scored, mode)
        store.publish(sweep, {})
        return stage

    publish(store, script("min", 1, 2))
    assert not reused(store, script("max", 1, 2))
    assert not reused(store, script("min", 1.0, 2.5))
    assert reused(store, script("max", 1, 0))


@pytest.mark.parametrize(("given", "in_the_job"), [("auto", "auto"), ("bf16", "bf16")])
def test_auto_precision_keeps_bf16s_key_and_is_left_to_the_jobs_gpu(tmp_path, given, in_the_job):
    from tests.tiny_models import tiny_model
    from tests.user import REQUESTS

    def plan(precision):
        pretrain = {"task": "requests", "max_steps": 2, "keep_steps": 1, "precision": precision}
        search = {"space": {"lr": {"choice": [1, 2]}}}
        recipe = {
            "tasks": {"requests": REQUESTS},
            "encoders": {"a": {"base": "./bert", "pretrain": pretrain}},
            "finetune": {
                "a": {"task": "requests", "encoders": ["a"], "search": search, "precision": precision}
            },
        }
        site = load_site(
            "local", ["site.backend=slurm", *(f"site.resources.{c}.gpus_per_node=1" for c in classes)]
        )
        return intend(
            load_recipe(tmp_path / User(tmp_path).write(recipe)), site, Workspace(tmp_path / "runs")
        ).plan

    classes = ("pretrain", "finetune")
    tiny_model(tmp_path / "bert")
    stages = plan(given).stages[:-1]
    assert [stage.key for stage in stages] == [stage.key for stage in plan("bf16").stages[:-1]]
    sections = {"pretrain": None, "kept_step": "pretrain", "search": "training", "trial": "training"}
    settings = {s.kind: KINDS[s.kind].read_in_job(s, {}) for s in stages if s.kind in sections}
    found = [
        (getattr(settings[kind], name) if name else settings[kind]).precision
        for kind, name in sections.items()
    ]
    assert found == [in_the_job] * 4


@pytest.mark.slow
def test_lowering_a_sweeps_trials_runs_nothing_and_all_files_follow_the_umask(tmp_path, request):
    """Through real jobs. The first trial wins, however many there are."""
    earlier = os.umask(0o002)
    request.addfinalizer(lambda: os.umask(earlier))
    user, calls = User(tmp_path), tmp_path / "calls"
    program = (
        f'echo "$0" >> {calls}; echo "{{\\"loss\\": $0}}" >> "$SARTO_METRICS"; '
        'umask 077; echo weights > "$SARTO_OUT/model.safetensors"'
    )
    (tmp_path / "train.sh").write_text(f"#!/bin/sh\n{program.replace('$0', '$1')}\n")
    (tmp_path / "train.sh").chmod(0o700)
    search = {"metric": "loss", "method": "grid", "space": {"x": {"choice": [1, 2, 3]}}}
    user.write({"scripts": {"a": {"command": ["./train.sh", "{x}"], "params": {"x": 9}, "search": search}}})

    for trials in (2, 1):
        user.sarto("run", "recipe.yaml", f"scripts.a.search.trials={trials}")
        sweep = json.loads((user.workspace / "recipe/search/scripts.a/search.json").read_text())
        assert len(sweep["trials"]) == trials
        assert ("reused" in entry_at((user.workspace / "recipe/scripts/a").resolve().parent).manifest) == (
            trials != 2
        )
    assert sorted(calls.read_text().split()) == ["1", "1", "2"]

    # Tasks exchange Ray's token in those folders.
    stored = [path for path in user.workspace.rglob("*") if "/exchange-" not in str(path)]
    assert [path for path in stored if path.lstat().st_mode & 0o664 != 0o664] == []
