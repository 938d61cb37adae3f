"""A workspace that a release made, opened with today's code. Each test has its own copy of it."""

import csv
import json
import os
import shutil
import signal
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import pytest
from safetensors.numpy import load_file

from sarto.launcher import api
from tests.release.comparison import assert_kept, assert_keys_kept, dashboards, keys_in, with_wider_intervals
from tests.release.inputs import CORPUS, CUES, FAMILIES, MOODS, NAMES, write_inputs
from tests.release.releases import TODAY, UserOf, assert_jobs_ran
from tests.sandbox_fixtures import wait_for

pytestmark = [pytest.mark.slow, pytest.mark.timeout(2400)]

# Trials run one at a time, on one thread, whatever the machine has.
SITE = {
    "backend": "local",
    "resources": {name: {"cpus_per_node": 1} for name in ("corpus", "pretrain", "finetune")},
}
TRAINING = {"epochs": 2, "batch_size": 8, "lr": 5e-3}
TASKS = {"moods": MOODS, "names": NAMES}
BASES = {family: {"base": f"models/{family}"} for family in FAMILIES}
# The trainings that are stopped half-way last for seconds, and a request to stop takes a fraction of one.
PRETRAIN = {"corpus": "acts", "max_steps": 150, "batch_size": 8, "lr": 1e-3, "checkpoint_steps": 20}
LONG = {"task": "moods", "encoders": ["xlm-roberta"], "epochs": 12, "batch_size": 2, "lr": 5e-4}
SEARCH = {
    **{"trials": 8, "method": "optuna", "early_stopping": "asha"},
    "space": {"lr": {"loguniform": [1e-4, 1e-2]}, "batch_size": {"choice": [8, 16]}},
}
ADAPTATION = {
    "corpora": {"acts": CORPUS},
    "encoders": BASES
    | {"adapted": {"base": "bert", "vocab": {"corpus": "acts", "new_terms": 4}, "pretrain": PRETRAIN}},
}
PART = {
    "tasks": TASKS,
    "encoders": BASES,
    "finetune": {
        "tagger": {"task": "names", "encoders": list(FAMILIES), **TRAINING},
        "fused": {
            **{"task": "moods", "encoders": ["bert", "xlm-roberta"], "model": "fusion"},
            **{"search": SEARCH, **TRAINING},
        },
    },
    "ensembles": {"taggers": {"members": ["tagger"], "method": "mean"}},
}
RECIPE = {
    **ADAPTATION,
    "tasks": TASKS,
    "fill_mask": {"words": {"corpus": "acts", "encoders": ["bert", "adapted"], "k": [1, 5]}},
    "finetune": {
        **PART["finetune"],
        # One family for each shape of classifier head.
        "plain": {**LONG, "encoders": ["adapted", "distilbert", "xlm-roberta"]},
        "ngrams": {"task": "moods", "model": "linear", "romanize": False},
    },
    "ensembles": {
        **PART["ensembles"],
        "vote": {"members": ["plain", "fused", "ngrams"]},
        "greedy": {"members": ["plain", "fused", "ngrams"], "method": "greedy"},
    },
}
KINDS = "base task shard terms vocab tokenize pretrain fill_mask search trial linear ensemble report"


@pytest.fixture(scope="module")
def made(release, tmp_path_factory):
    """The release's user, after the whole recipe has run. A second run makes a part of it on another core."""
    user = UserOf(release, tmp_path_factory.mktemp("made"))
    write_inputs(user.folder)
    user.env["SARTO_SITE"] = user.write(SITE, "site")
    with user.running("run", user.write(PART, "part")) as part:
        wait_for(lambda: part.poll() is not None or user.jobs())
        user.sarto("run", user.write(RECIPE))
        _, errors = part.communicate()
        assert part.returncode == 0, errors
    return user


def copy_for_both(made, folder):
    """Users of the release and of today's code. They share the user's files and a copy of the workspace."""
    shutil.copytree(made.workspace, folder / "runs", symlinks=True)
    pair = [UserOf(code, made.folder, workspace=folder / "runs") for code in (made.installation, TODAY)]
    for user in pair:
        user.env["SARTO_SITE"] = made.env["SARTO_SITE"]
    return pair


@pytest.fixture
def users(made, tmp_path):
    return copy_for_both(made, tmp_path)


def read(path):
    return json.loads(path.read_text())


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def files_in(folder):
    """But for TensorBoard's, whose names hold the time."""
    return {path.relative_to(folder) for path in folder.rglob("*.*") if "tensorboard" not in path.parts}


def published(user):
    """Each file of each finished stage, with what changes if it is written again."""
    files = (path for kind in KINDS.split() for path in user.workspace.glob(f"_store/{kind}/**/*"))
    return {path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in files if path.is_file()}


def test_the_releases_own_code_made_every_kind_of_stage(made):
    assert_jobs_ran(made.installation, made.workspace)
    assert {stage["kind"] for stage in made.status()["stages"] if stage["state"] == "done"} == {
        *KINDS.split()
    }


def test_no_finished_stage_runs_again(users):
    _, now = users
    files, jobs = published(now), now.jobs()
    now.outputs(["run recipe.yaml", f"run {now.workspace}/recipe/recipe.yaml"])
    assert now.probe("calls", ("run", ["recipe.yaml"], {})) == [str(now.workspace / "recipe")]
    assert (published(now), now.jobs()) == (files, jobs)
    assert not list(now.workspace.glob("recipe/history/*"))


def test_a_new_stage_is_made_from_the_stored_ones_and_nothing_else_runs(users):
    _, now = users
    files = published(now)
    mean = RECIPE["ensembles"]["vote"] | {"method": "mean"}
    now.sarto("run", "recipe.yaml", "name=more", f"ensembles.mean={json.dumps(mean)}")
    assert files.items() <= published(now).items()
    made_today = {path.relative_to(now.workspace).parts[1] for path in published(now).keys() - files.keys()}
    assert made_today == {"ensemble", "report"}

    ensembles = now.workspace / "more/ensembles"
    for file in ("manifest.json", "scores.json", "sarto_model.json"):
        assert_keys_kept(read(ensembles / "vote" / file), read(ensembles / "mean" / file))


def test_status_and_logs_show_what_the_release_shows(users):
    _, now = users
    as_json = ["status recipe --json", "status --json"]
    logs = ["logs recipe", "logs recipe pretrain --rank 0", "logs recipe search/fused --trial trial-2"]
    logs += [f"logs recipe {stage}" for stage in ("shard", "finetune/plain", "finetune/ngrams", "ensemble")]
    old, new = (user.outputs([*as_json, *logs]) for user in users)

    assert_kept(*({line: json.loads(side[line]) for line in as_json} for side in (old, new)))
    assert_kept(json.loads(old["status recipe --json"]), api.status("recipe", workspace=now.workspace))
    for line in logs:
        logged = {text for text in old[line].splitlines() if not text.startswith("==>")}
        assert logged
        assert logged <= set(new[line].splitlines()), line


def test_the_report_gives_the_releases_results(users):
    _, now = users
    run = now.workspace / "recipe"
    results, tables = read(run / "results.json"), {path.name for path in run.glob("tables/*")}
    assert results["complete"]
    assert_kept(results, api.results(run))

    # Or it could keep the stored ones, as it does for a run that was purged.
    (run / "results.json").unlink()
    (run / "report.html").unlink()
    shutil.rmtree(run / "tables")
    today = json.loads(now.sarto("report", "recipe", "--json").stdout)
    results = with_wider_intervals(results, today)
    assert_kept(results, today)
    assert_kept(results, read(run / "results.json"))
    assert "taggers" in (run / "report.html").read_text()
    assert tables <= {path.name for path in run.glob("tables/*")}


def test_gc_removes_nothing_that_a_run_uses_and_all_once_the_runs_are_gone(users):
    _, now = users
    files, jobs = published(now), now.jobs()
    now.sarto("gc", "--yes")
    assert (published(now), now.jobs()) == (files, jobs)
    assert "Published pretrain/adapted" in now.sarto("logs", "recipe", "pretrain").stdout

    for run in ("recipe", "part"):
        shutil.rmtree(now.workspace / run)
    now.sarto("gc", "--yes")
    assert (published(now), now.jobs()) == ({}, set())


def test_the_dashboard_has_every_route_and_metric(users):
    then, now = dashboards(*users)
    assert {"/queue", "/runs/recipe/report", "/runs/recipe/logs/pretrain/adapted"} <= then.keys()
    assert then["metrics"]["sarto_stage_state"]["series"]
    assert_kept(then, now)


def test_inspect_prints_the_same_json(users):
    files = (f"{MOODS['test']} --text-column words --label-column mood", NAMES["test"], "text")
    summaries, rows = ([f"inspect {file} {flag}" for file in files] for flag in ("--json", "--rows"))
    printed = (user.outputs(summaries + rows) for user in users)
    assert_kept(
        *(
            {line: (json_lines if line in rows else json.loads)(text) for line, text in side.items()}
            for side in printed
        )
    )


@pytest.fixture(scope="module")
def uses(made):
    """Each model and each of the release's exports, with commands that use it and what the release prints."""
    run = made.workspace / "recipe"
    models = [*run.glob("finetune/*/*"), *run.glob("ensembles/*")]
    exports = {model: made.folder / "exports" / "-".join(model.parts[-2:]) for model in models}
    (made.folder / "raw.txt").write_text("Il cliente paga. La banca nuovo copre la legge - atto!\nмир good\n")
    commands = defaultdict(list)
    for model, export in exports.items():
        info = read(model / "sarto_model.json")
        file = (NAMES if info["task_kind"] == "ner" else MOODS)["dev"]
        for path in (model, export):
            commands[info["model"], info["task_kind"]] += [f"predict {path} {file} --probabilities"]
        commands[info["model"], info["task_kind"]] += [
            f"predict {model} raw.txt --format csv",
            f"evaluate {model} {file} --json",
        ]
    commands["encoder", "fill-mask"] = [
        f"fill-mask 'Il [MASK] approva la legge.' {encoder} --json" for encoder in run.glob("encoders/*")
    ]
    lines = [line for group in commands.values() for line in group]
    printed = made.outputs([f"export {model} {export}" for model, export in exports.items()] + lines)
    today = UserOf(TODAY, made.folder).outputs(lines)
    return {
        kind: [{line: parse(line, side[line]) for line in group} for side in (printed, today)]
        for kind, group in commands.items()
    }


def parse(line, text):
    if "--format csv" in line:
        rows = list(csv.DictReader(text.splitlines()))
        return [row | {"probability": float(row["probability"] or 0)} for row in rows]
    return json.loads(text) if line.startswith("evaluate") else json_lines(text)


@pytest.mark.parametrize(
    "kind",
    [
        *((model, "classification") for model in ("transformer", "fusion", "linear", "ensemble")),
        *((model, "ner") for model in ("transformer", "ensemble")),
        ("encoder", "fill-mask"),
    ],
    ids="-".join,
)
def test_models_and_exports_give_the_same_answers_and_scores(uses, kind):
    then, now = uses[kind]
    assert all(then.values())
    if "ner" in kind:
        assert any(row["entities"] for line in then if "--probabilities" in line for row in then[line])
    assert_kept(then, now, tolerance=1e-4)


@pytest.mark.usefixtures("uses")
def test_todays_export_of_a_stored_model_predicts_as_the_release_does(made, tmp_path):
    texts, run = ["il good e", "una song мир", ""], made.workspace / "recipe"
    ensembles = {name: tmp_path / name for name in ("vote", "taggers")}
    UserOf(TODAY, made.folder).outputs([f"export {run}/ensembles/{n} {to}" for n, to in ensembles.items()])
    calls = (("predict", [run / "ensembles" / name, texts], {"probabilities": True}) for name in ensembles)
    today = [api.predict(export, texts, probabilities=True, gpu=False) for export in ensembles.values()]
    assert_kept(made.probe("calls", *calls), today, tolerance=1e-4)
    for name, export in ensembles.items():
        assert files_in(made.folder / f"exports/ensembles-{name}") <= files_in(export)


def stop_half_way(user, run, name, ready, *flags):
    """Once a stage's scratch folder is `ready`, send its job TERM, as Slurm does. Returns that folder."""

    def scratch_if_ready():
        assert process.poll() is None, f"it ended before it could be stopped:\n{process.stderr.read()}"
        if (user.workspace / run / "plan.json").exists():
            stage = user.plan(run)[name]
            return next(filter(ready, user.workspace.glob(f"_store/scratch/*/{stage['key']}/*")), None)

    earlier = user.jobs()
    with user.running("run", f"{run}.yaml", *flags) as process:
        while not (scratch := scratch_if_ready()):
            time.sleep(0.05)
        for job in user.jobs() - earlier:
            for task in user.workspace.glob(f"_store/jobs/{job}/attempts/*/task-*.json"):
                if "outcome" not in (record := read(task)):
                    os.kill(record["pid"], signal.SIGTERM)
        process.communicate()
    return scratch


def resume(then, now, run, name):
    """Run today's code until a stage is done. On the way, `status` has to show all that the release's did."""

    def look():
        [stage] = [s for s in api.status(run, workspace=now.workspace)["stages"] if s["name"] == name]
        return stage

    stopped, shown = then.stage(name, run), set()
    assert stopped["state"] == look()["state"] == "stopped"
    for trial in stopped["progress"].get("trials", ()):  # The release wrongly showed these as still running.
        trial["state"] = trial["state"].replace("running", "interrupted")
    assert_kept(stopped["progress"], look()["progress"])
    with now.running("run", f"{run}.yaml") as process:
        while (stage := look())["state"] != "done":
            assert process.poll() is None or look()["state"] == "done", process.stderr.read()
            if stage["progress"] and stage["progress"]["done"] > stopped["progress"]["done"]:
                shown |= keys_in(stage)
            time.sleep(0.2)
    assert keys_in(stopped) - shown == set()


def curves(folder):
    return json_lines((folder / "record/curves.jsonl").read_text())


def mark_curves(folder):
    """The points so far, with a false first loss that a training from the start would replace."""
    points = curves(folder)
    next(point for point in points if "loss" in point)["loss"] = 99.0
    (folder / "record/curves.jsonl").write_text("".join(json.dumps(point) + "\n" for point in points))
    return points


def assert_resumed(before, resumed, undisturbed):
    """It went on from the points `before`, and arrived where the release arrives without a stop."""
    points = curves(resumed)
    assert points[: len(before)] == before, "it started over"
    assert len(before) < len(points)
    losses = (
        [[point["step"], point["loss"], point["lr"]] for point in curves(folder) if "loss" in point][1:]
        for folder in (undisturbed, resumed)
    )
    assert_kept(*losses, tolerance=1e-3)
    expected, weights = (load_file(folder / "model.safetensors") for folder in (undisturbed, resumed))
    assert weights.keys() == expected.keys()
    for name, tensor in expected.items():
        # Attention ignores the keys' bias, so its gradient is rounding alone, which Adam scales up.
        if not name.endswith("key.bias"):
            assert weights[name] == pytest.approx(tensor, abs=1e-3), name
    assert files_in(undisturbed) <= files_in(resumed)
    assert_keys_kept(read(undisturbed / "manifest.json"), read(resumed / "manifest.json"))


def a_half_done_pretraining_resumes(then, now, finished):
    def has_a_checkpoint(folder):
        return any(folder.glob("checkpoints/step-*/checkpoint.json"))

    stage = "pretrain/adapted"
    then.write(ADAPTATION, "adapting")
    before = mark_curves(stop_half_way(then, "adapting", stage, has_a_checkpoint, "--redo", stage) / "out")

    resume(then, now, "adapting", stage)

    undisturbed, resumed = finished / "encoders/adapted", now.workspace / "adapting/encoders/adapted"
    assert_resumed(before, resumed, undisturbed)
    assert_kept(read(undisturbed / "pretrain.json"), read(resumed / "pretrain.json"), tolerance=1e-3)


def a_half_done_fine_tuning_resumes(then, now, finished):
    def has_a_checkpoint(folder):
        return (folder / "checkpoint/last.pt").exists()

    stage = "finetune/plain/xlm-roberta-seed1"
    then.write({"tasks": TASKS, "encoders": BASES, "finetune": {"plain": LONG}}, "tuning")
    before = mark_curves(stop_half_way(then, "tuning", stage, has_a_checkpoint, "--redo", stage) / "out")

    resume(then, now, "tuning", stage)

    undisturbed, resumed = finished / stage, now.workspace / "tuning" / stage
    assert_resumed(before, resumed, undisturbed)
    for file in ("sarto_model.json", "scores.json"):
        assert_kept(read(undisturbed / file), read(resumed / file))
    predictions = ((folder / "predictions/test.jsonl").read_text() for folder in (undisturbed, resumed))
    assert_kept(*map(json_lines, predictions), tolerance=1e-3)


def mark_logs(folder, trials):
    """A trial that starts again adds to its log, or begins a new one without this mark."""
    logs = {}
    for trial in trials:
        name = f"record/trial-{trial['number']}.log"
        logs[name] = (folder / name).read_text() + "It had ended.\n"
        (folder / name).write_text(logs[name])
    return logs


def make_it_answer_one_class(checkpoint):
    """Training is repeatable, so only a changed checkpoint shows that a trial continued from it."""
    import torch

    state = torch.load(checkpoint, weights_only=True)
    [bias] = [
        tensor for name, tensor in state["learner"]["network"].items() if name.endswith("classifier.bias")
    ]
    bias[0] = 100
    torch.save(state, checkpoint)
    return len(state["history"])


def a_half_done_sweep_resumes_and_its_ended_trials_stay(then, now, _):
    search = {"method": "grid", "space": {"epochs": {"choice": [4, 12, 1]}}}
    group = {**LONG, "encoders": ["bert"], "lr": 2e-3, "search": search}
    then.write({"tasks": TASKS, "encoders": BASES, "finetune": {"main": group}}, "sweep")

    def second_trial_has_a_score(folder):
        trials = read(ledger)["trials"] if (ledger := folder / "ledger.json").exists() else []
        return len(trials) > 1 and trials[1]["curve"]

    scratch = stop_half_way(then, "sweep", "search/main", second_trial_has_a_score)
    ended, running = read(scratch / "ledger.json")["trials"]
    assert (ended["state"], running["state"]) == ("finished", "running")
    logs = mark_logs(scratch / "out", [ended])
    saved_epochs = make_it_answer_one_class(scratch / "trial-2/checkpoint/last.pt")

    resume(then, now, "sweep", "search/main")

    sweep = now.workspace / "sweep/search/main"
    first, second, third = read(sweep / "search.json")["trials"]
    assert_kept(ended, first)
    assert {name: (sweep / name).read_text() for name in logs} == logs
    assert_kept(running["curve"], second["curve"][: len(running["curve"])])
    chance = 1 / len(CUES)
    assert [point["accuracy"] for point in second["curve"][saved_epochs:]] == pytest.approx(
        [chance] * (12 - saved_epochs)
    )
    assert ended["curve"][-1]["accuracy"] > chance
    assert [(t["state"], t["settings"], len(t["curve"])) for t in (second, third)] == [
        ("finished", {"epochs": epochs}, epochs) for epochs in (12, 1)
    ]


def a_finished_sweep_extends_and_only_the_new_trials_run(_then, now, _):
    run = now.workspace / "part"
    earlier, results = read(run / "search/fused/search.json")["trials"], read(run / "results.json")
    logs, files = mark_logs(run / "search/fused", earlier), published(now)

    now.sarto("run", "part.yaml", f"finetune.fused.search.trials={len(earlier) + 2}")

    trials = read(run / "search/fused/search.json")["trials"]
    assert_kept(earlier, trials[:-2])
    assert {name: (run / "search/fused" / name).read_text() for name in logs} == logs
    assert [trial["number"] for trial in trials] == list(range(1, len(earlier) + 3))
    assert len({trial["settings"]["lr"] for trial in trials}) == len(trials)
    for trial in trials[-2:]:
        assert trial["state"] in ("finished", "stopped")
        assert_keys_kept(earlier[0], trial)
    assert files.items() <= published(now).items()
    assert_keys_kept(results, read(run / "results.json"))
    assert_kept(results, read(run / "history/1/results.json"))


CONTINUATIONS = (
    a_half_done_pretraining_resumes,
    a_half_done_fine_tuning_resumes,
    a_half_done_sweep_resumes_and_its_ended_trials_stay,
    a_finished_sweep_extends_and_only_the_new_trials_run,
)


@pytest.fixture(scope="module", autouse=True)
def underway(made, request, tmp_path_factory):
    """The selected continuations. They take long, so they run side by side and beside the other tests."""
    names = " ".join(item.name for item in request.session.items)
    selected = [case for case in CONTINUATIONS if case.__name__ in names]
    with ThreadPoolExecutor(len(CONTINUATIONS)) as pool:
        yield {
            case: pool.submit(
                case, *copy_for_both(made, tmp_path_factory.mktemp("continued")), made.workspace / "recipe"
            )
            for case in selected
        }


@pytest.mark.parametrize("case", CONTINUATIONS)
def test_the_releases_work_is_continued(underway, case):
    underway[case].result()
