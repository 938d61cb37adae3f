import itertools
import math
import statistics
from dataclasses import replace

import pytest
from scipy import stats

from sarto.configs.schema.search import Search
from sarto.jobs.sweep.experiment import Experiment
from sarto.jobs.sweep.sampling import draw


def sweep(search, encoders=1, seed=1, score=lambda entry: 0.5, mode="max"):
    entries = []
    for _ in range(search.size(encoders)):
        entry = draw(Experiment(None, 0, search=search, mode=mode, seed=seed, encoders=encoders), entries)
        entries.append(replace(entry.scored({"epoch": 1, "score": score(entry)}, mode), state="finished"))
    return entries


@pytest.mark.parametrize("method", ["grid", "random", "optuna"])
def test_a_finite_space_is_covered_once_with_every_encoder(method):
    space = {"max_chars": {"choice": [None, 50, 300]}, "romanize": {"choice": [False, True]}}
    entries = sweep(Search(method=method, space=space, trials=50), encoders=2)
    points = [(*entry.settings.values(), entry.encoder) for entry in entries]
    assert len(points) == 12
    assert set(points) == set(itertools.product([None, 50, 300], [False, True], [0, 1]))


def test_random_draws_follow_their_distributions():
    space = {
        "lr": {"loguniform": [1e-6, 1e-2]},
        "weight_decay": {"uniform": [0.1, 0.3]},
        "epochs": {"uniform": [2, 4]},
        "batch_size": {"loguniform": [4, 8]},
    }
    drawn = [entry.settings for entry in sweep(Search(space=space, trials=400))]
    assert stats.kstest([s["lr"] for s in drawn], stats.loguniform(1e-6, 1e-2).cdf).pvalue > 0.01
    assert stats.kstest([s["weight_decay"] for s in drawn], stats.uniform(0.1, 0.2).cdf).pvalue > 0.01
    assert {repr(s["epochs"]) for s in drawn} == {"2", "3", "4"}
    assert {s["batch_size"] for s in drawn} == {4, 5, 6, 7, 8}


@pytest.mark.parametrize("method", ["random", "optuna"])
def test_a_longer_sweep_starts_as_the_shorter_did_and_another_seed_does_not(method):
    space = {"lr": {"loguniform": [1e-6, 1e-2]}}
    short, long = (Search(method=method, space=space, trials=trials) for trials in (11, 14))
    assert sweep(long)[:11] == sweep(short) != sweep(short, seed=2)


@pytest.mark.parametrize(("mode", "sign"), [("max", -1), ("min", 1)])
def test_optuna_closes_in_on_the_best_setting(mode, sign):
    def distance(entry):
        return abs(math.log10(entry.settings["lr"]) + 3)

    def late_distance(method):
        search = Search(method=method, space={"lr": {"loguniform": [1e-8, 1]}}, trials=40)
        return statistics.median(
            map(distance, sweep(search, score=lambda e: sign * distance(e), mode=mode)[20:])
        )

    assert late_distance("optuna") < late_distance("random") / 2


def test_optuna_takes_trials_in_every_state():
    search = Search(method="optuna", space={"epochs": {"loguniform": [1, 99]}}, trials=12)
    states = itertools.cycle(["running", "stopped", "failed", "finished"])
    entries = [replace(entry, state=next(states)) for entry in sweep(search)]
    entries[0], entries[2] = (replace(entries[n], curve=(), score=None) for n in (0, 2))
    epochs = draw(Experiment(None, 0, search=search, encoders=1), entries).settings["epochs"]
    assert epochs in set(range(1, 100)) - {entry.settings["epochs"] for entry in entries}


def test_optuna_is_told_of_running_and_stopped_trials(monkeypatch):
    import optuna

    studies, create = [], optuna.study.create_study
    monkeypatch.setattr(
        optuna.study, "create_study", lambda **given: studies.append(create(**given)) or studies[-1]
    )
    search = Search(method="optuna", space={"lr": {"uniform": [0.1, 0.9]}}, trials=8)
    states = ["running", "stopped", "failed", "finished"] * 2
    entries = [replace(entry, state=state) for entry, state in zip(sweep(search), states, strict=True)]
    draw(Experiment(None, 0, search=search, encoders=1), entries)
    told = {
        trial.params["lr"]: (trial.state.name, len(trial.intermediate_values)) for trial in studies[0].trials
    }
    expected = [("RUNNING", 0), ("PRUNED", 1), ("PRUNED", 0), ("COMPLETE", 1)] * 2
    assert [told[entry.settings["lr"]] for entry in entries] == expected
