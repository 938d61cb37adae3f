"""Against MLflow's own server and W&B's offline mode, in a network that has nothing but loopback."""

import json
import struct
import subprocess
import sys
from types import SimpleNamespace

import pytest
import typer

from sarto.configs.errors import InputError
from sarto.configs.loading.load import load_recipe, load_site
from sarto.jobs.runtime.curves import Curves
from sarto.jobs.runtime.provenance import provenance
from sarto.launcher.cli.commands.tracking import track
from sarto.launcher.report.gather import gather
from sarto.launcher.report.write import write_report
from sarto.launcher.tracking.collecting import collect
from sarto.launcher.tracking.sending import TRACKERS, environment_of, send_metrics
from sarto.launcher.workspace.garbage import find_garbage
from sarto.launcher.workspace.runs import Workspace
from tests.computed_run import computed_run
from tests.jobs.ray_cluster.offline import offline_network
from tests.sandbox_fixtures import SARTO, wait_for
from tests.user import QUICK, User

pytestmark = pytest.mark.slow

SERVER = "http://127.0.0.1:5000"
SITE = (f"site.trackers.mlflow.uri={SERVER}", "site.trackers.wandb={project: tests, offline: true}")
ASK = "import sys, urllib.request as u; print(u.urlopen(u.Request(*eval(sys.argv[1]))).read().decode())"


@pytest.fixture
def user(tmp_path):
    with offline_network() as offline:
        user = User(tmp_path, SimpleNamespace(site="local", command=lambda words: [*offline, *words]))
        user.env = {name: value for name, value in user.env.items() if "proxy" not in name.lower()}
        user.env["HOME"] = str(tmp_path)
        yield user


@pytest.fixture
def mlflow(user):
    """Gives a function that calls the server's REST API."""
    # `mlflow server` would put the same app behind an AI gateway, which needs many more packages.
    command = (
        sys.executable,
        "-m",
        "waitress",
        f"--listen={SERVER.removeprefix('http://')}",
        "mlflow.server:app",
    )
    store = {"_MLFLOW_SERVER_FILE_STORE": "sqlite:///mlflow.db", "_MLFLOW_SERVER_ARTIFACT_ROOT": "artifacts"}
    env = user.env | dict(TRACKERS[0].privacy) | store

    def ask(path, body=None):
        request = (
            f"{SERVER}/{path}",
            body and json.dumps(body).encode(),
            {"Content-Type": "application/json"},
        )
        return user.start(sys.executable, "-S", "-c", ASK, repr(request)).communicate()[0]

    with (user.folder / "server.log").open("w+") as log:
        server = user.start(*command, env=env, stdout=log, stderr=log)
        try:
            wait_for(lambda: server.poll() is not None or ask("health"))
            assert server.poll() is None, (user.folder / "server.log").read_text()
            yield lambda path, body=None: json.loads(ask(f"api/2.0/mlflow/{path}", body))
        finally:
            server.terminate()
            server.wait()


def offline_runs(folder, monkeypatch):
    """By id, the records of W&B's logs, which have LevelDB's framing."""
    for name, value in TRACKERS[1].privacy.items():
        monkeypatch.setenv(name, value)
    from wandb.proto.wandb_internal_pb2 import Record

    runs = {}
    for file in sorted(folder.glob("offline-run-*/*.wandb"), key=lambda file: file.stat().st_mtime_ns):
        content, at = file.read_bytes(), 7
        while at < len(content):
            _, length, part = struct.unpack_from("<IHB", content, at)
            assert part == 1, "a record spans blocks"
            runs.setdefault(file.stem, []).append(
                Record.FromString(content[at + 7 : (at := at + 7 + length)])
            )
    return runs


def values_of(items):
    return {item.key or "/".join(item.nested_key): json.loads(item.value_json) for item in items}


def train(run, stage, resumed, steps):
    """What one start of a job writes."""
    curves = Curves(run.record(stage), resumed)
    for step in steps:
        curves.add(step, loss=1 / step, **({"odd name (%)": 7.0} if step == 2 else {}))
    curves.close()


def test_a_requeued_stage_stays_one_run_and_no_point_is_sent_twice(user, mlflow, monkeypatch):
    run = computed_run(user.workspace, load_recipe(QUICK), ["ensemble/final"])
    [stage], [linear] = run.select("ensemble"), run.select("finetune")
    train(run, stage, 0, [1, 2, 3, 4])
    assert user.sarto("track", "run", *SITE).stderr.count("updated 2 runs") == 2
    train(run, stage, 2, [3, 4, 5, 6])  # It was killed two steps after its checkpoint.
    run.store.publish(stage, provenance(run.store.scratch(stage)))
    with_password = SITE[0].replace("//", "//ann:s3cret@")
    said = user.sarto("track", "run", with_password, SITE[1]).stderr
    assert (said.count("updated 1 run "), "s3cret" in said, "//ann:***@127" in said) == (2, False, True)

    expected = [(step, 1 / step) for step in range(1, 7)]
    f1 = json.loads((run.output(linear) / "scores.json").read_text())["splits"]["dev"]["weighted_f1"]
    experiment = mlflow("experiments/get-by-name?experiment_name=sarto")["experiment"]["experiment_id"]
    found = mlflow("runs/search", {"experiment_ids": [experiment]})["runs"]
    assert [each["info"]["status"] for each in found] == ["FINISHED"] * 2
    named = {each["info"]["run_name"]: each for each in found}
    history = mlflow(
        f"metrics/get-history?metric_key=loss&run_id={named['run: ensemble/final']['info']['run_id']}"
    )
    assert sorted((point["step"], point["value"]) for point in history["metrics"]) == expected
    data = named[f"run: {linear.name}"]["data"]
    assert {"key": "training.model", "value": "linear"} in data["params"]
    assert [m["value"] for m in data["metrics"] if m["key"] == "scores/splits/dev/weighted_f1"] == [f1]

    logs = offline_runs(run.store.path / "tracking/wandb", monkeypatch).values()
    named = {next(r.run.display_name for r in log if r.HasField("run")): log for log in logs}
    assert len(logs) == len(named) == 2
    rows = [values_of(r.history.item) for r in named["run: ensemble/final"] if r.HasField("history")]
    assert [(row["step"], row["loss"]) for row in rows] == expected
    assert [row["_step"] for row in rows] == list(range(6))
    summary = values_of(item for r in named[f"run: {linear.name}"] for item in r.summary.update)
    assert (summary["scores/splits/dev/weighted_f1"], summary["state"]) == (f1, "done")


TRAIN = """
echo "$WANDB_RUN_ID" >> "$1/ids"
[ -e "$SARTO_CHECKPOINTS/saved" ] || { touch "$SARTO_CHECKPOINTS/saved"; exit 75; }
echo '{"step": 1, "loss": 0.5}' >> "$SARTO_METRICS"
until [ -e "$1/go-on" ]; do sleep 0.1; done
echo '{"step": 2, "loss": 0.25}' >> "$SARTO_METRICS"
"""


def test_a_submitted_script_is_watched_and_sent_as_it_ends_and_a_dead_tracker_fails_nothing_else(
    user, monkeypatch
):
    (user.folder / "train.sh").write_text(TRAIN)
    trackers = {"mlflow": {"uri": SERVER}, "wandb": {"project": "tests", "offline": True}}
    site = user.write({"backend": "local", "trackers": trackers, "env": {"WANDB_RESUME": "allow"}}, "site")
    user.env["MLFLOW_HTTP_REQUEST_MAX_RETRIES"] = "0"
    command = ("submit", "--site", site, "--ranks-per-node", "1", "--", "sh", "train.sh", str(user.folder))
    submitted, watched = user.start(*SARTO, *command), []

    def look(run, site):
        watched.extend((one.state, len(one.curves)) for one in collect(run) if one.kind == "script")
        if ("running", 1) in watched or len(watched) > 400:
            (user.folder / "go-on").touch()
        return True

    monkeypatch.setattr("sarto.launcher.tracking.sending.send_metrics", look)
    monkeypatch.setattr("sarto.launcher.cli.commands.tracking._SECONDS_BETWEEN_SENDS", 0.3)
    try:
        wait_for(lambda: submitted.poll() is not None or (user.folder / "ids").exists())
        with pytest.raises(typer.Exit):
            track("train", site=str(user.folder / site), workspace=user.workspace, watch=True)
    finally:
        (user.folder / "go-on").touch()
        said = submitted.communicate()[1]
    assert submitted.returncode == 0, said
    assert ("running", 1) in watched
    assert watched[-1] == ("done", 2)
    assert "MLflow did not get all the metrics" in said
    first, again = (user.folder / "ids").read_text().split()
    assert first == again

    offline = user.workspace / "_store/tracking/wandb"
    records = [record for log in offline_runs(offline, monkeypatch).values() for record in log]
    rows = [values_of(record.history.item) for record in records if record.HasField("history")]
    assert [(row["step"], row["loss"]) for row in rows] == [(1, 0.5), (2, 0.25)]
    uploaded, _ = offline.glob("offline-run-*/*.wandb")
    uploaded.with_suffix(".wandb.synced").touch()
    assert [p for p in find_garbage(Workspace(user.workspace)) if offline in p.parents] == [uploaded.parent]
    with pytest.raises(InputError, match="names no tracker"):
        track("train", site="local", workspace=user.workspace)


def test_the_libraries_report_to_nobody_else(user):
    check = {
        "mlflow": "import mlflow.telemetry as t; assert t.get_telemetry_client() is None",
        "wandb": "import wandb; s = wandb.setup().settings; "
        "assert s.x_disable_stats and s.x_disable_machine_info and not wandb.env.error_reporting_enabled()",
    }
    for kind in TRACKERS:
        env = {
            name: value
            for name, value in environment_of(kind(None)).items()
            if name not in ("CI", "PYTEST_CURRENT_TEST")
        }
        subprocess.run(user.cluster.command([sys.executable, "-c", check[kind.package]]), env=env, check=True)


def test_sweep_trials_and_result_tables_are_tracked_and_a_redone_stage_is_a_new_run(
    tmp_path, monkeypatch, capsys
):
    search = "finetune.ngrams.search={method: grid, space: {linear_c: {choice: [0.01, 1]}}}"
    recipe = load_recipe(QUICK, [search])
    run = computed_run(tmp_path, recipe)
    write_report(run, results := gather(run), run.folder)
    run.record(run.stages[-1]).mkdir(parents=True)
    run.store.publish(run.stages[-1], provenance(tmp_path))
    tracked = {each.name.removeprefix("run: "): each for each in collect(run)}

    for trial in results["sweeps"]["ngrams"]["trials"]:
        one = tracked[f"search/ngrams/trial-{trial['number']}"]
        assert (one.settings, one.state) == (trial["settings"], "done")
        assert [point.figures["score"] for point in one.curves] == [trial["score"]]
    f1 = results["tasks"]["requests"]["models"][0]["scores"]["dev"]["weighted_f1"]["mean"]
    assert tracked["report"].results["scores.requests.dev/ngrams/Weighted F1"] == pytest.approx(
        100 * f1, abs=1e-4
    )
    assert tracked["report"].settings["finetune.ngrams.model"] == "linear"

    run.store.remove(*run.select("ensemble"))
    again = {each.id: each.name for each in collect(computed_run(tmp_path, recipe))}
    assert [again[id] for id in again.keys() - {each.id for each in tracked.values()}] == [
        "run: ensemble/final"
    ]

    monkeypatch.setattr("sarto.launcher.tracking.sending.find_spec", lambda name: None)
    assert not send_metrics(run, load_site("local", SITE))
    assert "pip install 'sarto[wandb]'" in capsys.readouterr().err


def test_an_error_is_tracked_as_it_is_reported_and_not_as_a_sweep_maximises_it(tmp_path):
    (file := tmp_path / "in.csv").write_text("text,label\n" + "good,5\nbad,1\nfair,3.5\n" * 3)
    search = {"method": "grid", "space": {"linear_c": {"choice": [0.01, 1]}}}
    recipe = {
        "tasks": {"stars": {"kind": "regression", "train": str(file), "dev": str(file)}},
        "finetune": {"ngrams": {"task": "stars", "model": "linear", "metric": "mae", "search": search}},
    }
    run = computed_run(tmp_path, load_recipe(recipe))
    curves = Curves(run.record(*run.select("finetune")), 0)
    curves.add(1, dev_mae=0.5, dev_score=-0.5, dev_pearson=-0.25)
    curves.close()
    tracked = {each.name.removeprefix("run: "): each for each in collect(run)}
    [point] = tracked["finetune/ngrams/linear-seed1"].curves
    assert point.figures.items() >= {"dev_mae": 0.5, "dev_score": 0.5, "dev_pearson": -0.25}.items()
    [point] = (trial := tracked["search/ngrams/trial-1"]).curves
    assert trial.results["best_score"] == point.figures["score"] == point.figures["mae"] > 0
