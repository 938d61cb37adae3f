"""Work that a release began, and that today's code must take up where it was left."""

import json
import os
import signal
import time

import pytest
from safetensors.numpy import load_file

from sarto.launcher import api
from tests.release.comparison import assert_kept, assert_keys_kept, keys_in
from tests.release.inputs import CUES
from tests.release.workspace import ADAPTATION, BASES, LONG, TASKS, files_in, json_lines, published, read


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
