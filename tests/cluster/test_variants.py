import pytest

from tests.user import QUICK

pytestmark = pytest.mark.slurm


def test_cancelling_a_variant_spares_what_another_needs_and_cancelling_the_run_spares_nothing(user):
    recipe = user.write({**QUICK, "vary": {"ensembles.final.method": ["vote", "mean"]}})
    user.sarto("run", recipe, "site.sbatch.begin=now+1hour")
    assert len(user.queue()) == 6

    assert user.sarto("cancel", "recipe/variants/1").stderr.splitlines() == [
        "Cancelled ensemble/final/variant.1",
        "Cancelled report/variant.1",
        "Left finetune/ngrams/linear-seed1 alone: the run 'recipe/variants/2' waits on it.",
    ]
    assert [user.status(f"recipe/variants/{n}")["state"] for n in (1, 2)] == ["stopped", "waiting"]
    assert "Left" not in user.sarto("cancel", "recipe").stderr
    user.wait_for_an_empty_queue()
