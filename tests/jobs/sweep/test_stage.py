"""A sweep's decisions, with scores that are made up. tests/cluster/test_sweeps.py trains for real."""

import errno
import json
import random
from contextlib import suppress
from functools import partial

import numpy as np
import pytest

from sarto.configs.errors import SartoError
from sarto.configs.schema.search import Search
from sarto.jobs.runtime.context import Context
from sarto.jobs.runtime.monitor import Interrupted, Monitor
from sarto.jobs.sweep.experiment import Experiment, TrialLost, TrialSpec
from sarto.jobs.sweep.ledger import Entry, best, read_ledger
from sarto.jobs.sweep.stage import NodeFault, run_sweep
from sarto.slurm.in_job.allocation import Allocation
from tests.jobs.ray_cluster.offline import as_a_task
from tests.jobs.sweep.in_process import WorkerDied, without_cluster

EPOCHS = 6


def score(number, epoch):
    return random.Random(f"{number} {epoch}").random()


def train(entry, monitor, on_epoch, sign=1, restarts=False):
    """One that resumes reports its last epoch again, as real ones do."""
    for epoch in range(max(len(entry.curve), 1), EPOCHS + 1):
        goes_on = on_epoch(epoch, {"score": sign * score(entry.number, epoch)})
        if restarts and epoch > len(entry.curve):
            raise Interrupted
        if not goes_on:
            return


def spec(folder, function, entry):
    return TrialSpec(partial(function, entry), folder / f"{entry.name}.log", epochs=EPOCHS)


def sweep_in(folder, function=train, inputs=None, mode="max", **search):
    defaults = {"space": {"lr": {"loguniform": [1e-5, 1e-3]}}, "trials": 12, "early_stopping": "asha"}
    search = Search(**defaults | search)
    (folder / "out").mkdir(parents=True, exist_ok=True)
    context = Context("sweep", None, inputs or {}, folder, Allocation(), Monitor(folder / "progress.json"))
    return context, Experiment(
        partial(spec, folder, function), search.size(0), search=search, mode=mode, seed=1
    )


def published(folder):
    return json.loads((folder / "out/search.json").read_text())


def play(folder, *arguments, **options):
    while True:
        with without_cluster(), suppress(Interrupted):
            run_sweep(*sweep_in(folder, *arguments, **options))
            return published(folder)


def lengths_under(rule, trials):
    """Holds the trials to `rule`, which takes one's scores and those of earlier ones that got as far."""
    curves = []
    for number in range(1, len(trials) + 1):
        curve = [score(number, 1)]
        while len(curve) < EPOCHS and not rule(
            curve, [c[: len(curve)] for c in curves if len(c) >= len(curve)]
        ):
            curve.append(score(number, len(curve) + 1))
        curves.append(curve)
    assert [[point["score"] for point in trial["curve"]] for trial in trials] == curves
    assert [trial["state"] for trial in trials] == [
        "finished" if len(c) == EPOCHS else "stopped" for c in curves
    ]
    return set(map(len, curves))


@pytest.mark.parametrize(("grace", "reduction", "rungs"), [(1, 3, (1, 3)), (2, 2, (2, 4))])
def test_asha_keeps_the_top_share_at_each_rung(tmp_path, grace, reduction, rungs):
    def rule(curve, others):
        last = [other[-1] for other in others]
        return len(curve) in rungs and last and curve[-1] < np.quantile(last, 1 - 1 / reduction)

    trials = play(tmp_path, trials=20, grace_epochs=grace, reduction=reduction)["trials"]
    assert lengths_under(rule, trials) == {*rungs, EPOCHS}


@pytest.mark.parametrize("grace", [1, 2])
def test_the_median_rule_stops_a_trial_whose_best_is_below_the_median_of_means(tmp_path, grace):
    def rule(curve, others):
        if len(curve) < grace or len(others) < 3:
            return False
        return max(curve) < np.median([np.mean(other[grace - 1 :]) for other in others])

    trials = play(tmp_path, trials=20, early_stopping="median", grace_epochs=grace)["trials"]
    assert lengths_under(rule, trials) >= {grace, EPOCHS}


def test_without_early_stopping_every_trial_runs_to_its_end(tmp_path):
    assert [len(t["curve"]) for t in play(tmp_path, early_stopping="none", trials=3)["trials"]] == [
        EPOCHS
    ] * 3


def test_a_trial_that_does_badly_at_its_last_epoch_has_finished(tmp_path):
    assert {trial["state"] for trial in play(tmp_path, grace_epochs=EPOCHS, trials=6)["trials"]} == {
        "finished"
    }


@pytest.mark.parametrize("rule", ["asha", "median"])
def test_minimising_mirrors_maximising(tmp_path, rule):
    high = play(tmp_path / "max", early_stopping=rule)
    low = play(tmp_path / "min", partial(train, sign=-1), mode="min", early_stopping=rule)
    assert low["winner"] == high["winner"]
    assert [(t["state"], -t["score"]) for t in low["trials"]] == [
        (t["state"], t["score"]) for t in high["trials"]
    ]


@pytest.mark.parametrize(("method", "rule"), [("random", "median"), ("optuna", "asha")])
def test_restarted_and_extended_sweeps_equal_an_undisturbed_one(tmp_path, method, rule):
    search, ran = {"method": method, "early_stopping": rule}, []
    whole = play(tmp_path / "whole", **search)
    assert play(tmp_path / "restarted", partial(train, restarts=True), **search) == whole

    def noted(entry, *others):
        ran.append(entry.number)
        train(entry, *others)

    play(tmp_path / "short", trials=9, **search)
    earlier = {"related.0": tmp_path / "short/out"}
    assert play(tmp_path / "extended", noted, earlier, **search) == whole
    assert ran == [10, 11, 12]

    related = earlier | {"related.1": tmp_path / "whole/out"}
    assert play(tmp_path / "cut", noted, related, trials=11, **search)["trials"] == whole["trials"][:11]
    assert ran == [10, 11, 12]


@pytest.mark.slow
def test_the_tuner_on_a_cluster_extends_a_sweep_to_the_same_result(tmp_path):
    search = {"method": "optuna", "early_stopping": "median"}
    play(tmp_path / "short", trials=5, **search)
    sweep = sweep_in(tmp_path / "long", inputs={"related.0": tmp_path / "short/out"}, **search)
    as_a_task("from sarto.jobs.sweep.stage import run_sweep\nresult = run_sweep(*given)", sweep)
    assert published(tmp_path / "long") == play(tmp_path / "whole", **search)
    assert {log.stem for log in tmp_path.glob("long/*.log")} == {f"trial-{n}" for n in range(6, 13)}


def test_the_best_epoch_wins_and_progress_lists_the_trials(tmp_path):
    result = play(tmp_path)
    top = max(result["trials"], key=lambda trial: max(point["score"] for point in trial["curve"]))
    assert result["winner"] == top["number"]
    progress = json.loads((tmp_path / "progress.json").read_text())
    assert (progress["done"], progress["total"]) == (12, 12)
    assert [trial["state"] for trial in progress["trials"]] == [trial["state"] for trial in result["trials"]]


def test_of_equal_scores_the_earliest_that_ran_to_its_end_wins():
    states = ["stopped", "failed", "finished", "finished"]
    entries = [
        Entry(n, {}, state=state).scored({"epoch": 1, "score": 0.5}, "max")
        for n, state in enumerate(states, 1)
    ]
    assert best(entries).number == best(entries, "min").number == 3


def test_a_failed_trial_is_recorded_without_paths_and_cannot_win(tmp_path):
    def diverge(entry, monitor, on_epoch):
        (tmp_path / entry.name).mkdir()
        on_epoch(1, {"score": 1 / entry.number})
        if entry.number == 1:
            raise ValueError(f"diverged in {tmp_path}/last.pt\nmore")

    result = play(tmp_path, diverge, trials=2, early_stopping="none")
    assert result["winner"] == 2
    assert result["trials"][0]["error"] == "ValueError: diverged in .../last.pt"
    assert not list(tmp_path.glob("trial-*"))


def fail(error, *_):
    raise error


@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "No space left on device"), NodeFault("no GPU")])
def test_a_full_disk_or_a_bad_node_ends_the_job_and_is_not_held_against_the_trial(tmp_path, error):
    with pytest.raises(type(error)):
        play(tmp_path, partial(fail, error), trials=2)
    assert play(tmp_path, trials=2)["trials"][0]["state"] == "finished"


def test_a_sweep_in_which_all_fail_fails_and_can_be_tried_again(tmp_path):
    with pytest.raises(SartoError, match=r"all 2 trials.*no bf16"):
        play(tmp_path, partial(fail, SartoError("no bf16")), trials=2)
    assert [trial["error"] for trial in play(tmp_path, trials=2)["trials"]] == [None, None]


class Noted:
    """Trains, and raises `error` in trial 2 after its first epoch, so many times."""

    def __init__(self, error=None, times=0):
        self.error, self.times, self.ran = error, times, []

    def __call__(self, entry, monitor, on_epoch):
        self.ran.append(entry.number)
        if entry.number == 2 and self.times:
            self.times -= 1
            on_epoch(1, {"score": score(2, 1)})
            raise self.error
        train(entry, monitor, on_epoch)


THREE = {"trials": 3, "early_stopping": "none"}


@pytest.mark.parametrize(("error", "times"), [(WorkerDied(), 3), (MemoryError(), 1), (TrialLost("full"), 1)])
def test_a_lost_trial_fails_the_sweep_and_alone_runs_again(tmp_path, error, times):
    first, second = Noted(error, times), Noted()
    with pytest.raises(SartoError, match=r"1 of 3 trials was lost \(trial-2\)"):
        play(tmp_path, first, **THREE)
    assert sorted(first.ran) == [1, *[2] * times, 3]
    assert [entry.state for entry in read_ledger(tmp_path / "ledger.json")] == [
        "finished",
        "lost",
        "finished",
    ]
    assert not (tmp_path / "out/search.json").exists()
    (tmp_path / "trial-2").mkdir()

    def resume(*arguments):
        assert (tmp_path / "trial-2").exists(), "its checkpoints were deleted"
        second(*arguments)

    assert play(tmp_path, resume, **THREE) == play(tmp_path / "calm", **THREE)
    assert second.ran == [2]


def test_skip_lost_picks_a_winner_among_the_others_and_an_extension_tries_the_lost_again(tmp_path):
    with pytest.raises(SartoError, match="skip_lost"):
        play(tmp_path, Noted(WorkerDied(), 3), **THREE)
    result = play(tmp_path, noted := Noted(), skip_lost=True, **THREE)
    assert (noted.ran, result["trials"][1]["state"]) == ([], "lost")
    play(tmp_path / "more", noted, {"related.0": tmp_path / "out"}, **THREE | {"trials": 4})
    assert noted.ran == [2, 4]


def test_a_trial_that_the_release_stored_as_failed_for_its_dead_worker_runs_again(tmp_path):
    whole = play(tmp_path / "calm", **THREE)
    trials = [dict(trial) for trial in whole["trials"]]
    trials[1] |= {"state": "failed", "error": "its worker died 3 times", "curve": [], "score": None}
    (tmp_path / "ledger.json").write_text(json.dumps(whole | {"trials": trials}))
    assert (play(tmp_path, noted := Noted(), **THREE), noted.ran) == (whole, [2])


def stop_in_trial_2(folder):
    with without_cluster(), pytest.raises(Interrupted):
        run_sweep(*sweep_in(folder, Noted(Interrupted, 1), **THREE))


@pytest.mark.parametrize(("damaged", "ran"), [("ledger.json", [2, 3]), ("ledger*.json", [1, 2, 3])])
def test_a_damaged_ledger_falls_back_to_its_copy_or_to_the_start(tmp_path, caplog, damaged, ran):
    stop_in_trial_2(tmp_path)
    for file in tmp_path.glob(damaged):
        file.write_text(file.read_text().replace('"score": 0.', '"score": 9.'))
    assert play(tmp_path, noted := Noted(), **THREE) == play(tmp_path / "calm", **THREE)
    assert noted.ran == ran
    assert "ledger.json is damaged" in caplog.text


def test_the_ended_trials_of_an_unfinished_sweep_are_taken_over(tmp_path):
    stop_in_trial_2(tmp_path / "long")
    two = THREE | {"trials": 2}
    result = play(tmp_path / "short", noted := Noted(), {"related.0": tmp_path / "long"}, **two)
    assert (result, noted.ran) == (play(tmp_path / "calm", **two), [2])
