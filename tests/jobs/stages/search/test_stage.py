"""A sweep's decisions, with scores that are made up. tests/cluster/test_sweeps.py trains for real."""

import errno
import json
import random
from pathlib import Path
from types import SimpleNamespace

import pytest

from sarto.configs.errors import SartoError
from sarto.jobs.runtime.context import Context
from sarto.jobs.runtime.monitor import Monitor
from sarto.jobs.stages.search import SearchSettings
from sarto.jobs.stages.search.stage import Sweep
from sarto.jobs.sweep.ledger import read_ledger
from sarto.jobs.sweep.winner import resolve

EPOCHS = 9


def context_in(folder, inputs=None, **search):
    search = {"space": {"lr": {"loguniform": [1e-5, 1e-3]}}, "trials": 12, "early_stopping": "asha", **search}
    settings = {"training": {"epochs": EPOCHS, "batch_size": 4}, "search": search, "seed": 1}
    inputs = {"encoder.0": Path("/first"), "encoder.1": Path("/second"), **(inputs or {})}
    (folder / "out").mkdir(parents=True, exist_ok=True)
    return Context(
        "sweep", SearchSettings(**settings), inputs, folder, monitor=Monitor(folder / "progress.json")
    )


def score(name, epoch):
    return random.Random(f"{name} {epoch}").random()


def play(context, restart_after=None):
    """Run trials one by one, as workers would: a resumed one reports its last epoch again."""
    sweep, reports, ran = Sweep(context), 0, []
    while trial := sweep.next():
        ran.append(trial.name)
        reached = len(read_ledger(context.scratch / "ledger.json")[int(trial.name[6:]) - 1].curve)
        for epoch in range(max(reached, 1), EPOCHS + 1):
            goes_on = sweep.epoch(trial.name, epoch, {"score": score(trial.name, epoch)})
            reports += epoch > reached
            if reports == restart_after:
                return ran + play(context, restart_after)
            if not goes_on:
                break
        else:
            sweep.ended(trial.name, None)
    sweep.conclude()
    return ran


def published(context):
    return json.loads((context.out / "search.json").read_text())


@pytest.mark.parametrize(("grace", "reduction"), [(1, 3), (2, 2)])
def test_it_stops_the_trials_that_rays_asha_stops(tmp_path, grace, reduction):
    from ray.tune.schedulers import ASHAScheduler

    context = context_in(tmp_path, trials=30, grace_epochs=grace, reduction=reduction)
    asha = ASHAScheduler("epoch", "score", "max", EPOCHS, grace, reduction)
    expected = []
    for name in play(context):
        trial, epoch = SimpleNamespace(trial_id=name), 1
        asha.on_trial_add(None, trial)
        while asha.on_trial_result(None, trial, {"epoch": epoch, "score": score(name, epoch)}) != "STOP":
            epoch += 1
        expected.append(epoch)
    trials = published(context)["trials"]
    assert [len(trial["curve"]) for trial in trials] == expected
    assert [trial["state"] for trial in trials] == [
        "finished" if n == EPOCHS else "stopped" for n in expected
    ]
    assert len(set(expected)) > 2


def test_without_asha_every_trial_runs_to_its_end(tmp_path):
    play(context := context_in(tmp_path, early_stopping="none", trials=5))
    assert [len(trial["curve"]) for trial in published(context)["trials"]] == [EPOCHS] * 5


@pytest.mark.parametrize("method", ["random", "optuna"])
def test_restarted_and_extended_sweeps_equal_an_undisturbed_one(tmp_path, method):
    play(whole := context_in(tmp_path / "whole", method=method, trials=16))
    play(restarted := context_in(tmp_path / "restarted", method=method, trials=16), restart_after=1)
    assert published(restarted) == published(whole)

    earlier = {}
    for position, trials in enumerate((12, 3)):
        play(shorter := context_in(tmp_path / f"{trials}", method=method, trials=trials))
        earlier[f"earlier.{position}"] = shorter.out
    extended = context_in(tmp_path / "extended", earlier, method=method, trials=16)
    assert play(extended) == ["trial-13", "trial-14", "trial-15", "trial-16"]
    assert published(extended) == published(whole)


def test_the_winner_is_applied_and_progress_lists_the_trials(tmp_path):
    play(context := context_in(tmp_path))
    result = published(context)
    top = max(result["trials"], key=lambda trial: max(point["score"] for point in trial["curve"]))
    assert result["winner"] == top["number"]
    training, encoder = resolve(
        Context("seed", context.settings, {**context.inputs, "search": context.out}, tmp_path)
    )
    assert (training.lr, training.batch_size) == (top["settings"]["lr"], 4)
    assert encoder == [Path("/first"), Path("/second")][top["encoder"]]
    progress = json.loads((tmp_path / "progress.json").read_text())
    assert (progress["done"], progress["total"]) == (12, 12)
    assert [trial["state"] for trial in progress["trials"]] == [trial["state"] for trial in result["trials"]]


def test_a_failed_trial_is_recorded_without_paths_and_cannot_win(tmp_path):
    sweep = Sweep(context := context_in(tmp_path, trials=2, early_stopping="none"))
    for value, error in ((0.9, ValueError(f"diverged in {tmp_path}/last.pt\nmore")), (0.1, None)):
        name = sweep.next().name
        (tmp_path / name).mkdir()
        sweep.epoch(name, 1, {"score": value})
        sweep.ended(name, error)
        assert not (tmp_path / name).exists()
    sweep.conclude()
    assert published(context)["winner"] == 2
    assert published(context)["trials"][0]["error"] == "ValueError: diverged in .../last.pt"


def test_a_full_disk_ends_the_job_and_is_not_held_against_the_trial(tmp_path):
    sweep = Sweep(context := context_in(tmp_path))
    with pytest.raises(OSError, match="No space"):
        sweep.ended(sweep.next().name, OSError(errno.ENOSPC, "No space left on device"))
    assert Sweep(context).next().name == "trial-1"


def test_a_sweep_in_which_all_fail_fails_and_can_be_tried_again(tmp_path):
    sweep = Sweep(context := context_in(tmp_path, trials=2))
    while trial := sweep.next():
        sweep.ended(trial.name, SartoError("no bf16"))
    with pytest.raises(SartoError, match=r"all 2 trials.*no bf16"):
        sweep.conclude()
    assert play(context) == ["trial-1", "trial-2"]
