"""A workspace that a release made, opened with today's code. Each test has its own copy of it."""

import csv
import json
import shutil
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import pytest

from sarto.launcher import api
from tests.release.comparison import assert_kept, assert_keys_kept, dashboards, with_wider_intervals
from tests.release.continuations import CONTINUATIONS
from tests.release.inputs import MOODS, NAMES, write_inputs
from tests.release.releases import TODAY, UserOf, assert_jobs_ran
from tests.release.workspace import (
    KINDS,
    PART,
    RECIPE,
    SITE,
    files_in,
    json_lines,
    published,
    read,
)
from tests.sandbox_fixtures import wait_for

pytestmark = [pytest.mark.slow, pytest.mark.timeout(2400)]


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
