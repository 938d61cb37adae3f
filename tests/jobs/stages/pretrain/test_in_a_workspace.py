"""Kept steps and lengthened runs, as a recipe changes from one submission to the next."""

import json
import re
import shutil
from itertools import groupby
from pathlib import Path

import pytest
import yaml
from transformers import pipeline

from sarto.configs.loading.load import load_recipe, load_site
from sarto.jobs.models.card import model_card
from sarto.jobs.models.encoder_lineage import read_lineage
from sarto.jobs.runtime.context import Context
from sarto.jobs.runtime.provenance import provenance
from sarto.jobs.stages.kept_step.curve import by_pretraining_steps
from sarto.jobs.stages.kinds import KINDS
from sarto.jobs.stages.search.winner import resolve
from sarto.jobs.stages.trial.training import train
from sarto.jobs.store.manifest import entry_at
from sarto.jobs.tasks.scored_split import ScoredSplit
from sarto.launcher.exporting import export
from sarto.launcher.planning.grouping import plan_jobs
from sarto.launcher.report.gather import gather
from sarto.launcher.report.write import write_report
from sarto.launcher.submit import dry_run
from sarto.launcher.submit.dispatch import run_here
from sarto.launcher.submit.launch import intend, launch
from sarto.launcher.workspace.runs import Workspace
from tests.stage_files import published
from tests.tiny_models import sentences, tiny_model
from tests.tiny_tasks import classification_task

pytestmark = pytest.mark.slow

WSD = {"schedule": "wsd", "warmup_steps": 1, "decay_ratio": 0.25}


def _compute(store, stages):
    """As a job's only task would."""
    for name, batch in groupby(stages, lambda stage: stage.kind):
        named = {stage.name: stage for stage in batch}
        kind = KINDS[name]
        if not kind.together:
            for stage in named.values():
                run_here(store, stage)
            continue
        contexts = [Context(s.name, kind.read(s), store.inputs(s), store.scratch(s)) for s in named.values()]
        for context in contexts:
            context.out.mkdir(parents=True)
        run_all = _train_without_ray if name == "trial" else kind.run_all
        run_all(contexts, lambda c, _, n=named: store.publish(n[c.name], provenance(c.scratch)))


def _train_without_ray(contexts, finish):
    for context in contexts:
        train(context, *resolve(context), context.out)
        finish(context, None)


class Project:
    def __init__(self, folder, ranks, capsys):
        self.folder, self.process, self.capsys = folder, ranks.processes[0], capsys
        tiny_model(folder / "bert")
        (folder / "text.txt").write_text("\n".join(sentences(60)))

    def intend(self, workspace="runs", others=None, sections=None, redo=(), **pretrain):
        long = {"base": "./bert", "pretrain": {"corpus": "text", "batch_size": 8, "lr": 1e-3} | pretrain}
        recipe = {"corpora": {"text": {"domains": {"all": "text.txt"}}}, "encoders": {"long": long}}
        recipe["encoders"] |= others or {}
        (self.folder / "recipe.yaml").write_text(yaml.safe_dump(recipe | (sections or {})))
        site = load_site("local", ["site.resources.pretrain.gpus_per_node=0"])
        return intend(
            load_recipe(self.folder / "recipe.yaml"), site, Workspace(self.folder / workspace), redo
        )

    def run(self, *where, **settings):
        """The run's encoders by name, and the stages that it took."""
        intent = self.intend(*where, **settings)
        store, due = intent.workspace.store, intent.unfinished()[:-1]
        self.process.submit(_compute, store, due).result()
        self.last = intent.workspace.save_run(intent.recipe, intent.plan.stages, intent.plan.links)
        links = intent.plan.links.items()
        encoders = {
            link.partition("/")[2]: store.path / entry for link, entry in links if "encoders/" in link
        }
        return encoders, [stage.name for stage in due]

    def dry_run(self, **settings):
        dry_run.show(self.intend(**settings))
        return " ".join(self.capsys.readouterr().out.split())


@pytest.fixture
def project(tmp_path, ranks, capsys):
    return Project(tmp_path, ranks, capsys)


def model(folder):
    return {name: content for name, content in published(folder).items() if name != "manifest.json"}


def test_a_step_that_is_kept_later_is_the_same_model_and_redoes_nothing_else(project):
    first, _ = project.run("at once", max_steps=6, keep_steps=[2, 3, 4, 6])
    assert len({model(folder)["model.safetensors"] for folder in first.values()}) == 4
    assert model(first["long@6"]) == model(first["long"])
    assert Path.samefile(
        *(f / "model.safetensors" for f in (first["long@2"], first["long"] / "record/steps/2"))
    )

    project.run(max_steps=6, keep_steps=3)
    assert "did not keep this step, so it is repeated up to step 4" in project.dry_run(
        max_steps=6, keep_steps=4
    )
    more = {"more": {"base": "long@2", "pretrain": {"corpus": "text", "max_steps": 1}}}
    later, made = project.run(max_steps=6, keep_steps=[4, 2, 3], others=more)
    assert made == ["pretrain/long/step-2", "pretrain/long/step-4", "pretrain/more"]
    assert {name: model(later[name]) for name in later if name != "more"} == {
        name: model(first[name]) for name in first if name != "long@6"
    }
    assert entry_at(later["more"]).input("encoder").folder == later["long@2"]


def test_kept_steps_share_their_pretrainings_job_or_else_one_of_their_own(project):
    intent = project.intend(max_steps=6, keep_steps=[2, 4])
    stages = [stage for stage in intent.plan.stages if stage.name.startswith("pretrain/")]
    for due in (stages, stages[1:]):
        assert [list(job.stages) for job in plan_jobs(due, intent.site)] == [due]


def test_raising_max_steps_continues_a_wsd_run(project):
    short, _ = project.run(max_steps=4, keep_steps=2, **WSD)
    longer = {"max_steps": 8, "keep_steps": [1, 2], **WSD}
    told = project.dry_run(**longer)
    assert "It continues from step 3 of a finished run" in told
    assert "pretrain/long: max_steps changed pretrain/long/step-2: pretrain/long changed" in told
    assert re.findall(r"repeated up to step (\d+)", told) == ["1"]
    assert "make it `warmup_steps: 1`" in project.dry_run(
        **longer | {"warmup_steps": 0, "warmup_ratio": 0.25}
    )
    assert "It " not in project.dry_run(**longer, lr=1e-4)
    continued, at_once = (project.run(workspace, **longer)[0] for workspace in ("runs", "at once"))
    assert Path.samefile(*(encoders["long@2"] / "model.safetensors" for encoders in (short, continued)))
    assert {name: model(continued[name]) for name in at_once} == {
        name: model(at_once[name]) for name in at_once
    }

    (continued["long"] / "record/stable/step-00000006/exp_avg.safetensors").write_bytes(b"torn")
    again, whole = (project.run(workspace, max_steps=9, **WSD)[0] for workspace in ("runs", "at once"))
    assert model(again["long"]) == model(whole["long"])

    store, (redone,) = project.intend().workspace.store, project.last.of_kind("pretrain")
    assert "earlier" in store.inputs(redone)
    assert "It continues" not in project.dry_run(redo=["pretrain"], max_steps=9, **WSD)
    store.remove(redone)
    assert "earlier" not in store.inputs(redone)


def test_corrected_labels_do_not_repeat_the_pretraining_on_a_tasks_texts(project, tmp_path):
    task = classification_task(tmp_path / "moods")[1].model_dump(exclude_defaults=True)
    recipe = {"sections": {"tasks": {"moods": task}}, "corpus": None, "task": "moods"}
    recipe |= {"max_steps": 2, "keep_steps": 1}
    first, _ = project.run(**recipe)
    train = tmp_path / "moods/train.csv"
    train.write_text(train.read_text().replace("positive", "negative", 10))
    assert "tokenize/long changed, unless what it reads stays the same" in project.dry_run(**recipe)

    launched = launch(project.intend(**recipe))
    assert not launched.drafts
    for name, folder in first.items():
        reused = entry_at(launched.run.folder / "encoders" / name)
        assert reused.manifest["reused"] == folder.name != reused.folder.name
        assert Path.samefile(reused.folder / "model.safetensors", folder / "model.safetensors")
        assert reused.input("tokens").input("task").folder == (launched.run.folder / "tasks/moods").resolve()

    train.write_text(train.read_text().replace("good", "song", 1))
    due = [stage.kind for draft in launch(project.intend(**recipe)).drafts for stage in draft.planned.stages]
    assert due == ["tokenize", "pretrain", "kept_step", "report"]


def test_wsd_continues_with_the_default_warm_up_and_decay(project):
    plans = (project.intend(max_steps=steps, schedule="wsd").plan for steps in (9000, 12000))
    short, long = (plan.named["pretrain/long"] for plan in plans)
    assert short.family == long.family is not None
    assert short.size < long.size


def test_with_another_schedule_a_dry_run_says_how_to_continue(project):
    project.run(max_steps=2)
    told = project.dry_run(max_steps=4)
    assert "It starts over, although a run of 2 steps is finished" in told
    assert "add an encoder with `base: long`" in told


def test_the_report_and_the_card_show_scratch_trim_and_the_score_by_steps(project, tmp_path):
    task = classification_task(tmp_path / "moods")[1].model_dump(exclude_defaults=True)
    encoders = {
        "fresh": {
            "base": "./bert",
            "scratch": {"corpus": "text", "vocab_size": 150},
            "trim": {"task": "moods"},
        },
        "long": {"base": "fresh", "pretrain": {"task": "moods", "max_steps": 5, "keep_steps": [2, 3]}},
    }
    curve = {"task": "moods", "encoders": ["long", "long@2", "fresh"], "epochs": 1}
    project.run(others=encoders, sections={"tasks": {"moods": task}, "finetune": {"curve": curve}})
    run = project.last
    write_report(run, results := gather(run), run.folder)
    lines = by_pretraining_steps(run, ScoredSplit("moods", results["tasks"]["moods"], "dev"))
    assert {step: model["encoder"] for step, model in lines.pop("curve/long").items()} == {
        0: "fresh",
        2: "long@2",
        5: "long",
    }
    assert not lines
    page, kept = (run.folder / "report.html").read_text(), results["trimmed"]["fresh"]["tokens"]["after"]
    assert "moods: the score by pretraining steps" in page
    assert f"150 → {kept}" in page
    assert "Encoders from scratch" in page
    card = model_card(run.folder / "finetune/curve/long@2-seed1")
    steps = (
        "new WordPiece tokenizer of 150",
        f"from 150 tokens to the {kept}",
        "`max_steps` 5",
        "after step 2",
    )
    assert sorted(steps, key=card.index) == list(steps)


def test_an_exported_encoders_lineage_reaches_the_cards_of_what_others_build_on_it(project, tmp_path):
    (tmp_path / "acts.txt").write_text("\n".join(f"delibera {text}" for text in sentences(60)))
    corpora = {"corpora": {"acts": {"domains": {"council": "acts.txt"}, "held_out": 0.2}}}
    adapting = {"vocab": {"corpus": "acts", "new_terms": 1}, "pretrain": {"corpus": "acts", "max_steps": 2}}
    encoders, _ = project.run(others={"long": {"base": "./bert", **adapting}}, sections=corpora)
    export(encoders["long"], shared := tmp_path / "acts-bert")
    trained = json.loads((encoders["long"] / "pretrain.json").read_text())
    domain = json.loads((project.last.folder / "corpora/acts/corpus.json").read_text())["domains"]["council"]
    facts = [
        "Base: the local model `bert`",
        f"Text: `council`, {domain['sentences']} sentences",
        "New terms (1): `delibera`",
        f"loss: {trained['held_out_loss_before']:.3f} before, {trained['held_out_loss_after']:.3f} after",
    ]
    assert sorted(facts, key=(shared / "README.md").read_text().index) == facts
    assert len(pipeline("fill-mask", str(shared), device="cpu")("la delibera [MASK]")) == 5
    assert not [file for file in shared.iterdir() if str(tmp_path).encode() in file.read_bytes()]
    shutil.rmtree(tmp_path / "runs")

    task = classification_task(tmp_path / "moods")[1].model_dump(exclude_defaults=True)
    theirs = {"long": {"base": "./acts-bert", "pretrain": {"task": "moods", "max_steps": 1}}}
    sections = {
        "tasks": {"moods": task},
        "finetune": {"a": {"task": "moods", "encoders": "long", "epochs": 1}},
    }
    project.run("elsewhere", others=theirs, sections=sections | {"corpora": {}})
    facts += ["taken as a base: the local model `acts-bert`", "Text: `train.csv`, 96 train rows"]
    for number, link in enumerate(("encoders/long", "finetune/a/long-seed1")):
        export(project.last.folder / link, folder := tmp_path / str(number))
        assert sorted(facts, key=(folder / "README.md").read_text().index) == facts
        assert [step.model for step in read_lineage(folder) if step.model] == ["bert", "acts-bert"]
