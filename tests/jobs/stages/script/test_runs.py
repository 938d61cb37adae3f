"""Whole runs of shell scripts on this machine."""

import json
import statistics

import psutil
import pytest

from sarto.jobs.runtime.curves import read_curves
from sarto.launcher import api
from sarto.launcher.monitor.dashboard.runs import read_runs
from sarto.launcher.monitor.status.view import describe_spreads
from sarto.launcher.submit.cancelling import cancel_run
from sarto.launcher.workspace.runs import Workspace
from tests.sandbox_fixtures import SARTO, wait_for
from tests.user import REQUESTS, User

pytestmark = pytest.mark.slow

TRIAL = """
echo "$1 $2 $HOME ${RAY_AUTH_MODE-}" >> "$3"
case $1 in
  4) echo '{"loss": 1, "score": NaN}' >> "$SARTO_METRICS"; exec sleep 600;;
  5) echo '{"loss": 1}' >> "$SARTO_METRICS"; exit;;
  6) [ -e saved.pt ] || { touch saved.pt; exit 75; };;
esac
for step in 1 2; do
  echo '{"step": '$step', "score": '$(($1 * step + $2))'}' >> "$SARTO_METRICS"
  [ $1 = 1 ] && sleep 600
done
echo $2 > "$SARTO_OUT/seed.txt"
"""


def test_a_sweep_stops_and_fails_trials_and_runs_its_winner_on_each_seed(tmp_path):
    user, starts = User(tmp_path), tmp_path / "starts"
    (tmp_path / "trial.sh").write_text(TRIAL)
    search = {"metric": "score", "method": "grid", "early_stopping": "asha"}
    probe = {"command": ["sh", "trial.sh", "{x}", "{seed}", str(starts)], "seeds": [1, 3]}
    probe["search"] = search | {"space": {"x": {"choice": [3, 1, 4, 5, 6]}}}
    gather = {
        "command": ["sh", "-c", 'cat "$0"/*/seed.txt > all.txt', "{all}"],
        "inputs": {"all": {"script": "probe"}},
    }
    site = api.load_site("local", ["site.resources.finetune={cpus_per_node: 1, gpus_per_node: 0}"])
    folder = api.run(
        tmp_path / user.write({"scripts": {"probe": probe, "gather": gather}}), site, workspace=user.workspace
    )

    lines = [line.split(" ") for line in starts.read_text().splitlines()]
    assert "".join(line[0] for line in lines) == "3145" + "66" + "66" * 2
    assert {(home, ray) for _, _, home, ray in lines} == {(user.env["HOME"], "")}
    record = api.results(folder)["scripts"]["probe"]
    trials = record["sweep"]["trials"]
    assert [trial["state"] for trial in trials] == ["finished", "stopped", "failed", "failed", "finished"]
    assert trials[2]["error"] == "`score` is NaN. The metrics found are: loss, score."
    assert trials[3]["error"] == "the program did not report `score`. The metrics found are: loss."
    assert (record["params"], record["metrics"]["score"]) == ({"x": 6}, 14)
    assert record["sd"]["score"] == statistics.stdev([13, 15])
    assert "pydantic" in record["packages"]
    assert (folder / "scripts/gather/all.txt").read_text() == "1\n3\n"
    assert read_curves(folder / "scripts/probe/seed3/../record") == [
        {"step": 1, "score": 9},
        {"step": 2, "score": 15},
    ]

    watched = read_runs(Workspace(user.workspace)).by_name["recipe"]
    assert describe_spreads(watched.status) == ["probe, over 2 seeds: score 14 ±1.4"]
    assert (len(watched.curves[0]), watched.curves[1]) == (2, [])
    assert (folder / "report.html").read_text().count("<img") == 2


def test_a_scripts_file_is_checked_as_a_task_once_it_exists_and_failures_are_explained(tmp_path):
    user = User(tmp_path)
    line = 'cp "$0" train.csv; echo "no label," >> bad.csv; cat "$0" bad.csv > faulty.csv'
    clean = {"command": ["sh", "-c", line, "{rows}"], "inputs": {"rows": REQUESTS["train"]}}
    tasks = {
        name: {"train": {"script": "clean", "path": f"{name}.csv"}} for name in ("train", "faulty", "tarin")
    }
    failing = {"command": ["sh", "-c", "echo loading; echo no such layer; exit 3"], "resources": "corpus"}
    # It sends its task the warning that the time limit would, and exits with 0 when it is told to stop.
    line = "trap 'exit 0' TERM; kill -USR2 $(cut -d' ' -f4 /proc/$PPID/stat); sleep 600 & wait"
    scripts = {"clean": clean, "failing": failing, "never-saves": {"command": ["sh", "-c", line]}}
    said = user.sarto("run", user.write({"scripts": scripts, "tasks": tasks}), status=1).stderr

    assert (
        json.loads((user.run().folder / "tasks/train/task.json").read_text())["splits"]["train"]["rows"]
        == 216
    )
    assert "tasks.faulty: " in said
    assert "faulty.csv line 242" in said
    assert "script/clean did not write tarin.csv. It wrote bad.csv, faulty.csv, train.csv." in said
    assert "sh exited with status 3: no such layer\nIts last lines:\n  loading\n" in said
    assert "started 2 times in a row and saved nothing. The last time: reached its time limit" in said
    assert "save into {checkpoints}" in said
    user.sarto("report", "recipe")
    assert "no such layer" in (user.run().folder / "report.html").read_text()


def test_cancel_ends_a_variants_program_with_its_children_and_publishes_nothing_of_it(tmp_path):
    user, pid = User(tmp_path), tmp_path / "pid"
    line = """[ $0 = 1 ] && exit; trap 'touch half; exit 0' TERM
        (setsid sleep 600 & echo $! > "$1"); sleep 600 & wait"""
    script = {"command": ["sh", "-c", line, "{x}", str(pid)], "params": {"x": 0}}
    run = user.start(
        *SARTO, "run", user.write({"scripts": {"a": script}, "vary": {"scripts.a.params.x": [1, 2]}})
    )
    wait_for(lambda: run.poll() is not None or (pid.exists() and pid.read_text()), 200)
    cancel_run(user.run())
    said = run.communicate()[1]

    assert not psutil.pid_exists(int(pid.read_text())), said
    assert [(user.run().folder / f"variants/{n}/scripts/a").exists() for n in (1, 2)] == [True, False]
    assert len(list(user.run().store.scratch(user.run().variants()[1].stages[0]).rglob("half"))) == 1


RANKS = """
echo "$RANK/$WORLD_SIZE $LOCAL_RANK $MASTER_ADDR $TORCHELASTIC_RESTART_COUNT" >> "$1/rank-$RANK"
[ -e "$SARTO_CHECKPOINTS/$RANK" ] || { touch "$SARTO_CHECKPOINTS/$RANK"; exit 75; }
[ $RANK = 0 ] && { echo $$ > "$2/pid"; exec sleep 600; }
until [ -s "$2/pid" ]; do sleep 0.1; done
echo out of ideas; exit 1
"""


def test_submit_starts_ranks_again_when_they_ask_and_one_ranks_failure_ends_the_other(tmp_path):
    user = User(tmp_path)
    (tmp_path / "my train.sh").write_text(RANKS)
    command = ("sh", "my train.sh", "{out}", tmp_path)
    said = user.sarto("submit", "--gpus-per-node=0", "--ranks-per-node=2", "--", *command, status=1).stderr
    assert "rank 1 on " in said
    assert "sh exited with status 1: out of ideas" in said
    run = user.run("my-train")
    output = run.record(run.stages[0]).with_name("output")
    assert (output / "rank-1").read_text() == "1/2 1 127.0.0.1 0\n1/2 1 127.0.0.1 1\n"
    wait_for(lambda: not psutil.pid_exists(int((tmp_path / "pid").read_text())))
