import re

import pytest
from pydantic import ValidationError

from sarto.configs.schema.search import Search
from sarto.configs.schema.training import Training


def test_values_take_their_settings_type_and_survive_a_dump():
    space = {
        "lr": {"loguniform": ["1e-5", "1e-4"]},
        "weight_decay": {"uniform": [0, 1]},
        "epochs": {"uniform": [2.0, 4]},
        "max_chars": {"choice": [None, "300"]},
    }
    search = Search(space=space)
    assert search.identity()["space"] == {
        "lr": {"loguniform": [1e-5, 1e-4]},
        "weight_decay": {"uniform": [0.0, 1.0]},
        "epochs": {"uniform": [2, 4]},
        "max_chars": {"choice": [None, 300]},
    }
    again = Search.model_validate_json(search.model_dump_json())
    assert again == search
    assert [again.space[name].size for name in ("weight_decay", "epochs")] == [float("inf"), 3]


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ({"batchsize": {"choice": [8]}}, "Did you mean 'batch_size'?"),
        ({"lr": {"log_uniform": [1e-5, 1e-4]}}, "Did you mean 'loguniform'?"),
        ({"class_weights": {"choice": ["balance"]}}, "Did you mean 'balanced'?"),
        ({"lr": [1e-5, 1e-4]}, "is not a range. Write {choice"),
        ({"lr": {"choice": [1e-5], "uniform": [1e-5, 1e-4]}}, "exactly one"),
        ({"lr": {"choice": 1e-5}}, "does not fit `choice`"),
        ({"lr": {"choice": []}}, "at least 1 item"),
        ({"lr": {"uniform": [1e-5]}}, "does not fit `uniform`"),
        ({"lr": {"uniform": [1e-4, 1e-5]}}, "lower end first"),
        ({"lr": {"choice": [float("inf")]}}, "finite"),
        ({"lr": {"choice": [1e-5, "1e-5"]}}, "twice"),
        ({"weight_decay": {"loguniform": [0, 0.1]}}, "Start above 0"),
        ({"warmup_ratio": {"uniform": [0, 2]}}, "`warmup_ratio` cannot be 2"),
        ({"batch_size": {"uniform": [1.5, 8]}}, "`batch_size` cannot be 1.5"),
        ({"romanize": {"uniform": [0, 1]}}, "Give it a `choice`"),
        ({"metric": {"choice": ["accuracy"]}}, "compared by it"),
        ({"encoder": {"choice": ["a", "b"]}}, "under `encoders`"),
        ({"model": {"choice": ["linear", "fusion"]}}, "its own group"),
        ({"micro_batch_tokens": {"choice": [64]}}, "does not change the result"),
    ],
)
def test_a_wrong_space_is_refused_with_a_remedy(space, message):
    with pytest.raises(ValidationError, match=re.escape(message)):
        Search(space=space)


def test_a_grid_needs_listed_values():
    with pytest.raises(ValidationError, match="Give `lr` a `choice`"):
        Search(method="grid", space={"lr": {"uniform": [1e-5, 1e-4]}})


def test_the_size_is_bounded_by_trials_and_by_what_there_is_to_try():
    twelve = {"epochs": {"choice": [1, 2, 3]}, "batch_size": {"choice": [4, 8, 16, 32]}}
    assert Search(method="grid", space=twelve).size(encoders=2) == 24
    assert Search(method="grid", space=twelve, trials=5).size(encoders=2) == 5
    assert Search(space=twelve).size(encoders=2) == 16
    assert Search(space=twelve, trials=99).size(encoders=0) == 12


@pytest.mark.parametrize(
    ("model", "space", "message"),
    [
        ("transformer", {}, "nothing to choose"),
        ("linear", {"lr": {"choice": [1, 2]}}, "the linear model has no `lr`"),
        ("fusion", {"linear_c": {"choice": [1, 2]}}, "only `model: linear`"),
    ],
)
def test_a_sweep_whose_trials_would_all_be_alike_is_refused(model, space, message):
    with pytest.raises(ValueError, match=message):
        Search(space=space).check_group(Training(model=model), encoders=1)
