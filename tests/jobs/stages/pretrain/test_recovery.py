"""Real DeepSpeed ranks that are stopped, killed, overflow, or run short of memory or disk."""

import itertools
import resource
import shutil
import signal
from concurrent.futures.process import BrokenProcessPool
from functools import partial
from unittest import mock

import pytest
import torch

from sarto.configs.errors import SartoError
from sarto.configs.records import read_record
from sarto.jobs.runtime.curves import read_curves
from sarto.jobs.runtime.failure import RestartAsked, describe
from sarto.jobs.stages.pretrain.checkpoints import Checkpoints
from tests.jobs.stages.pretrain.rank_processes import PATCHES, die_when_signalled, saved, undo_patches
from tests.jobs.stages.pretrain.reference import SETTINGS, assert_same_training
from tests.stage_files import published

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def undisturbed(ranks, noisy, tmp_path_factory):
    return published(ranks.train(tmp_path_factory.mktemp("whole"), noisy, SETTINGS))


def _use_fp16_at(scale):
    """Users get fp16 on GPUs only, but a CPU overflows in it just the same."""
    PATCHES.enter_context(mock.patch("sarto.jobs.encoders.optimizing.FP16_LOSS_SCALE", scale))
    PATCHES.enter_context(
        mock.patch("sarto.jobs.stages.pretrain.training.choose_dtype", return_value=torch.float16)
    )


@pytest.mark.parametrize("zero_stage", [0, 2])
def test_an_overflow_lowers_the_loss_scale_and_costs_no_batch(
    ranks, in_ranks, plain, stock, tmp_path, zero_stage
):
    settings = SETTINGS | {"zero_stage": zero_stage, "checkpoint_steps": 1, "micro_batch_tokens": 1000}
    in_ranks(_use_fp16_at, 2.0**22)
    assert ranks.attempt(tmp_path, plain, settings, 2, stop_at=9) == ["interrupted"] * 2
    checkpoints = Checkpoints(tmp_path / "checkpoints")
    assert saved(tmp_path)[-1] < 5
    in_ranks(_use_fp16_at, 2.0)  # A resumed run takes its checkpoint's scale.
    curve = [
        [p["loss"], p["grad_norm"]] for p in read_curves(ranks.train(tmp_path, plain, settings, 2) / "record")
    ]
    torch.testing.assert_close(curve, stock[1], rtol=0.02, atol=0)
    assert 2 < checkpoints.state(5).loss_scale < 2**22
    in_ranks(undo_patches)  # The last step again, as on a GPU that needs no loss scale.
    last = read_curves(ranks.train(tmp_path, plain, settings, 2) / "record")[-1]
    assert last["grad_norm"] == pytest.approx(stock[1][-1][1], rel=0.02)


def _run_out_of_memory_in_pass(number):
    from sarto.jobs.stages.pretrain.engine import Engine

    passes, backward = itertools.count(1), Engine.backward

    def or_run_out(engine, loss, masked, last):
        if next(passes) == number:
            loss.register_hook(mock.Mock(side_effect=torch.OutOfMemoryError, __name__="run_out"))
        backward(engine, loss, masked, last)

    PATCHES.enter_context(mock.patch.object(Engine, "backward", or_run_out))


@pytest.mark.parametrize(("count", "zero_stage", "checkpoints"), [(2, 0, [2, 3]), (1, 2, [2])])
def test_running_out_of_memory_in_mid_run_continues_with_half_the_tokens(
    ranks, in_ranks, plain, stock, tmp_path, count, zero_stage, checkpoints
):
    settings = SETTINGS | {"zero_stage": zero_stage, "micro_batch_tokens": 1000, "checkpoint_steps": 2}
    errors = ranks.attempt(tmp_path, plain, settings, count, before=partial(_run_out_of_memory_in_pass, 4))
    assert [(type(error), describe(error)[0]) for error in errors] == [(RestartAsked, "again")] * count
    assert saved(tmp_path) == checkpoints
    assert_same_training(out := ranks.train(tmp_path, plain, settings, count), stock)
    assert read_record(out / "record/speed.json")["micro_batch_tokens"] == 500


_LEFT_EARLY = []


def _use_small_buckets():
    """Notes for each step the share of the buckets that had left when the backward pass ended."""
    from sarto.jobs.stages.pretrain import gradient_sum

    finish = gradient_sum.GradientSum.finish

    def noting(self):
        _LEFT_EARLY.append(len(self._sent) / len(self._buckets))
        finish(self)

    _LEFT_EARLY.clear()
    PATCHES.enter_context(mock.patch.object(gradient_sum, "BUCKET_VALUES", 2000))
    PATCHES.enter_context(mock.patch.object(gradient_sum.GradientSum, "finish", noting))


def _left_early():
    return _LEFT_EARLY


def _run_out_of_memory_in_the_first_layer():
    from sarto.jobs.stages.pretrain.engine import Engine

    passes, backward = itertools.count(1), Engine.backward

    def or_run_out(engine, loss, masked, last):
        if next(passes) == 2:
            weight = engine.model.masked_lm.base_model.encoder.layer[0].output.dense.weight
            weight.register_hook(mock.Mock(side_effect=torch.OutOfMemoryError, __name__="run_out"))
        backward(engine, loss, masked, last)

    PATCHES.enter_context(mock.patch.object(Engine, "backward", or_run_out))


def test_gradients_travel_during_the_pass_even_if_a_rank_fails_in_it(ranks, in_ranks, plain, stock, tmp_path):
    in_ranks(_use_small_buckets)
    settings = SETTINGS | {"micro_batch_tokens": 1000}
    errors = ranks.attempt(tmp_path, plain, settings, 2, before=_run_out_of_memory_in_the_first_layer)
    assert [type(error) for error in errors] == [RestartAsked] * 2
    healthy, failed = in_ranks(_left_early)
    assert healthy == [1, 1]
    assert failed[0] == 1
    assert 0 < failed[1] < 1
    assert saved(tmp_path) == [1]
    assert_same_training(ranks.train(tmp_path, plain, SETTINGS, 2), stock)


@pytest.mark.parametrize("zero_stage", [0, 1, 2, 3])
def test_interrupted_equals_uninterrupted_bit_for_bit(ranks, noisy, tmp_path, zero_stage):
    """One rank of two is signalled again and again: within a step, and in the first and last evaluation."""
    settings = SETTINGS | {"epochs": 1, "zero_stage": zero_stage, "held_out_tokens": 90, "held_out_steps": 2}
    whole = ranks.train(tmp_path / "whole", noisy, settings, ranks=2)
    scratch, stops = tmp_path / "broken", []
    for passes in (1, 5, 2, 3):
        assert ranks.attempt(scratch, noisy, settings, 2, stop_at=passes) == ["interrupted"] * 2
        stops.append((saved(scratch), read_record(scratch / "progress.json")["phase"]))
    assert stops == [([], "held-out loss"), ([1], "saving"), ([1, 2], "saving"), ([2, 3], "saving")]
    out = ranks.train(scratch, noisy, settings, ranks=2)
    assert published(out) == published(whole)
    losses = [
        [(p["step"], p.get("loss"), p.get("held_out_loss")) for p in read_curves(f / "record")]
        for f in (out, whole)
    ]
    assert losses[0] == losses[1]


def test_a_run_continues_on_other_ranks_and_zero_stages(ranks, plain, stock, tmp_path):
    for count, zero_stage in ((2, 1), (1, 0), (2, 3), (3, 2)):
        settings = SETTINGS | {"zero_stage": zero_stage, "micro_batch_tokens": 1000}
        assert ranks.attempt(tmp_path, plain, settings, count, stop_at=1) == ["interrupted"] * count
    assert saved(tmp_path) == [3, 4]
    assert_same_training(ranks.train(tmp_path, plain, SETTINGS), stock)


@pytest.mark.parametrize("damage", ["cut short", "one byte", "no record", "both"])
def test_a_torn_checkpoint_falls_back_to_the_one_before(ranks, noisy, undisturbed, tmp_path, damage):
    ranks.train(tmp_path, noisy, SETTINGS | {"checkpoint_steps": 1})
    assert saved(tmp_path) == [4, 5]
    last = tmp_path / "checkpoints/step-00000005"
    assert len({file.stat().st_mode for file in last.iterdir()}) == 1, "some do not follow the umask"
    content = (last / "exp_avg.safetensors").read_bytes()
    if damage == "one byte":
        (last / "exp_avg.safetensors").write_bytes(content[:-1] + bytes([content[-1] ^ 64]))
    elif damage == "no record":
        (last / "checkpoint.json").unlink()
    else:
        (last / "exp_avg.safetensors").write_bytes(content[:1000])
    if damage == "both":
        (tmp_path / "checkpoints/step-00000004/checkpoint.json").write_text("")
    shutil.rmtree(tmp_path / "out")
    out = ranks.train(tmp_path, noisy, SETTINGS)
    assert read_curves(out / "record")[0]["step"] == (1 if damage == "both" else 5)
    assert published(out) == undisturbed


def _limit_files_to(size):
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.getrlimit(resource.RLIMIT_FSIZE)[1]))


def test_a_failed_write_keeps_the_earlier_checkpoint(ranks, noisy, undisturbed, tmp_path):
    settings = SETTINGS | {"checkpoint_steps": 1}
    ranks.attempt(tmp_path, noisy, settings, stop_at=7)
    earlier = sorted((tmp_path / "checkpoints").iterdir())
    (error,) = ranks.attempt(tmp_path, noisy, settings, before=partial(_limit_files_to, 100_000))
    ranks.processes[0].submit(_limit_files_to, resource.getrlimit(resource.RLIMIT_FSIZE)[0]).result()
    assert "File too large" in str(error)
    assert sorted((tmp_path / "checkpoints").iterdir()) == earlier != []
    assert published(ranks.train(tmp_path, noisy, SETTINGS)) == undisturbed


def test_checkpoints_are_taken_by_time_on_any_ranks_clock(ranks, plain, tmp_path):
    ranks.train(tmp_path / "quick", plain, SETTINGS | {"checkpoint_every": "1h"}, ranks=2)
    assert saved(tmp_path / "quick") == []
    assert (
        ranks.attempt(tmp_path, plain, SETTINGS | {"checkpoint_every": "1h"}, 2, before=_hurry_the_clock)
        == ["done"] * 2
    )
    ranks.processes[1].submit(_hurry_the_clock, False).result()
    assert saved(tmp_path) == [4, 5]


def _hurry_the_clock(hurry=True):
    import time
    from types import SimpleNamespace

    from sarto.jobs.stages.pretrain import loop

    loop.time = SimpleNamespace(monotonic=itertools.count(step=3600).__next__) if hurry else time


@pytest.mark.parametrize("zero_stage", [0, 2])
def test_a_loss_that_is_not_finite_ends_every_rank_with_the_cause(ranks, plain, tmp_path, zero_stage):
    settings = SETTINGS | {"lr": 1e30, "warmup_ratio": 0, "zero_stage": zero_stage}
    for error in ranks.attempt(tmp_path, plain, settings, ranks=2):
        assert isinstance(error, SartoError)
        assert "diverged at step 2" in str(error)
        assert "pretrain.lr" in str(error)
    assert not published(tmp_path / "out")


def test_a_killed_rank_ends_the_other_at_once(ranks, plain, tmp_path):
    first, second = ranks.attempt(tmp_path, plain, SETTINGS, ranks=2, stop_at=3, before=die_when_signalled)
    assert isinstance(second, BrokenProcessPool)
    assert describe(first)[0] == "peer"
