from collections import defaultdict

import pytest

from sarto.configs.errors import InputError
from sarto.configs.loading.document import read_document
from sarto.configs.loading.load import load_site, presets
from sarto.configs.schema.recipe import Recipe
from sarto.configs.schema.values import PRESETS
from sarto.jobs.stages.base import BaseSettings, Pin
from sarto.jobs.stages.graph import Found
from sarto.jobs.stages.kinds import KINDS, plan_recipe
from sarto.launcher.planning.grouping import plan_jobs
from sarto.launcher.planning.sizing import check_disk
from sarto.slurm.submit.request import Shape


def site(*overrides):
    return load_site("local", [f"site.{override}" for override in ("backend=slurm", *overrides)])


def stages(*overrides, preset="demo", on=None, text_bytes=1000):
    document = read_document(presets()[preset], PRESETS, preset)
    released = [
        "finetune.adapted.encoders=[town-bert]",
        "finetune.adapted.lr=5e-4",
        "encoders.town-bert.vocab.new_terms=10",
        "encoders.town-bert.pretrain={corpus: town, epochs: 5, batch_size: 32, lr: 1e-3, max_length: 64}",
        "finetune.adapted.epochs=5",
    ]
    for override in (*released * (preset == "demo"), *overrides):
        document.override(override)
    recipe = Recipe.model_validate(document.values)
    bases = {
        name: Found(encoder.base, 10**6, BaseSettings(origin=Pin(model=encoder.base)))
        for name, encoder in recipe.encoders.items()
    }
    tasks = {name: Found(name, 1000) for name in recipe.tasks}
    found = {"base": bases, "shard": defaultdict(lambda: Found("text", text_bytes)), "task": tasks}
    return plan_recipe(recipe, on or site(), found).stages


def changed(*overrides, **options):
    before = {stage.key for stage in stages()}
    return {stage.name for stage in stages(*overrides, **options) if stage.key not in before}


def jobs(on, *overrides, limit=None, **options):
    queued = [stage for stage in stages(*overrides, on=on, **options) if KINDS[stage.kind].resource_class]
    return plan_jobs(queued, on.model_copy(update={"max_jobs": limit}))


TRIALS = {f"finetune/adapted/town-bert-seed{seed}" for seed in (1, 2, 3)}


def test_a_change_redoes_only_what_depends_on_it():
    assert changed("finetune.adapted.lr=1e-4") == {*TRIALS, "ensemble/final", "report"}
    assert changed("finetune.adapted.seeds=[1, 2, 3, 4]") == {
        "finetune/adapted/town-bert-seed4",
        "ensemble/final",
        "report",
    }
    assert changed("ensembles.final.method=mean") == {"ensemble/final", "report"}
    after_pretraining = {"pretrain/town-bert", "fill_mask/words", *TRIALS, "ensemble/final", "report"}
    assert changed("encoders.town-bert.pretrain.seed=1") == after_pretraining


def test_names_resources_and_matters_of_execution_are_in_no_key_but_precision_is():
    assert changed("encoders.town-bert.pretrain.zero_stage=2", on=site("resources.pretrain.nodes=8")) == set()
    assert changed("name=other", "ensembles={renamed: {members: [adapted, ngrams]}}") == {"report"}
    assert changed(on=site("resources.finetune.gpus_per_node=1")) == {*TRIALS, "ensemble/final", "report"}


def test_keys_are_those_that_earlier_releases_stored_under():
    assert {stage.name: stage.key for stage in stages()}["ensemble/final"] == "b688ac49b36a46f7e49a"


def test_the_six_voters_of_the_dravidian_preset_are_in_the_published_order():
    [vote] = [stage for stage in stages(preset="dravidian") if stage.name == "ensemble/tamil"]
    expected = [
        f"finetune/tamil-adapted/{base}-tamil-seed{seed}" for base in ("mbert", "xlmr") for seed in (1, 2, 3)
    ]
    assert [vote.inputs[f"member.{n}"] for n in range(6)] == expected


@pytest.mark.parametrize(
    ("resources", "override", "job", "shape"),
    [
        (
            "pretrain={nodes: 4, gpus_per_node: 4, cpus_per_node: 32}",
            "encoders.town-bert.pretrain.batch_size=8",
            "pretrain/town-bert",
            Shape(2, 4, 8, 4),
        ),
        (
            "pretrain={nodes: 4, gpus_per_node: 4, cpus_per_node: 32}",
            "encoders.town-bert.pretrain.batch_size=2",
            "pretrain/town-bert",
            Shape(1, 2, 8, 2),
        ),
        ("finetune={nodes: 2, gpus_per_node: 4}", "name=x", "finetune/adapted", Shape(1, 1, 6, 3, 1, 2)),
        (
            "finetune={nodes: 2, gpus_per_node: 4, gpus_per_trial: 0.5, cpus_per_node: 32}",
            "name=x",
            "finetune/adapted",
            Shape(1, 1, 12, 2, 0.5, 4),
        ),
        ("finetune={nodes: 2, cpus_per_node: 4}", "name=x", "finetune/adapted", Shape(2, 1, 4, 0, 0, 2)),
        (
            "finetune={nodes: 9, gpus_per_node: 4}",
            "finetune.adapted.search={trials: 6, space: {lr: {uniform: [1e-5, 1e-4]}}}",
            "search/adapted",
            Shape(2, 1, 6, 3, 1, 2),
        ),
        ("finetune={nodes: 2, gpus_per_node: 4}", "name=x", "fill_mask/words", Shape(1, 1, 2, 1, 1, 2)),
        ("corpus={nodes: 8, cpus_per_node: 32}", "name=x", "shard/town", Shape()),
    ],
)
def test_a_job_asks_for_no_more_than_it_can_use(resources, override, job, shape):
    assert {planned.name: planned.shape for planned in jobs(site(f"resources.{resources}"), override)}[
        job
    ] == shape


def test_the_last_trial_of_a_group_keeps_its_cores_and_so_its_rounding():
    on = site("resources.finetune.cpus_per_node=6")
    trials = [stage for stage in stages(on=on) if stage.kind == "trial"]
    assert plan_jobs(trials, on)[0].shape == Shape(cpus_per_task=6, cpus_per_trial=2)
    assert plan_jobs(trials[-1:], on)[0].shape == Shape(cpus_per_task=2, cpus_per_trial=2)


def test_a_sweep_over_the_linear_model_takes_no_gpu():
    sweep = "finetune.ngrams.search={trials: 4, space: {linear_c: {loguniform: [0.1, 10]}}}"
    on = site("resources.finetune.gpus_per_node=4", "resources.corpus.cpus_per_node=8")
    assert {job.name: job.shape for job in jobs(on, sweep)}["search/ngrams"] == Shape(
        cpus_per_task=8, cpus_per_trial=2
    )


def test_a_large_corpus_gets_an_array_before_its_job():
    planned = jobs(site("resources.corpus={nodes: 8, cpus_per_node: 32}"), text_bytes=6_700_000_000)
    assert [(job.name, job.shape.workers) for job in planned[:2]] == [
        ("shard/town+array", 8),
        ("shard/town", 0),
    ]


@pytest.mark.parametrize("preset", presets())
@pytest.mark.parametrize("limit", [None, 12, 5, 4])
def test_under_any_limit_each_stage_is_in_one_job_after_all_that_it_reads(preset, limit):
    planned = jobs(site(), preset=preset, limit=limit)
    assert len(planned) <= (limit or 100)
    order = [stage.entry for job in planned for stage in job.stages]
    wanted = [stage for stage in stages(preset=preset) if KINDS[stage.kind].resource_class]
    assert sorted(order) == sorted({stage.entry for stage in wanted})
    for stage in wanted:
        assert all(
            order.index(entry) < order.index(stage.entry) for entry in stage.reads.values() if entry in order
        )


def test_continuation_jobs_count_towards_a_limit_which_can_be_too_low():
    assert sum(job.copies for job in jobs(site("requeue=false"), limit=17)) <= 17
    with pytest.raises(InputError, match="needs 4 jobs even when stages share them"):
        jobs(site(), limit=3)


def test_work_that_cannot_fit_on_the_disk_is_refused(tmp_path):
    check_disk(stages(), tmp_path / "new")
    with pytest.raises(InputError, match="needs about"):
        check_disk(stages(text_bytes=10**16), tmp_path / "new")
