"""The whole stage, on real DeepSpeed ranks."""

import inspect
import itertools
import os
import resource
import shutil
import signal
import sys
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack
from functools import partial
from unittest import mock

import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoModel, AutoModelForMaskedLM, AutoModelForPreTraining, AutoTokenizer

from sarto.configs.errors import InputError, SartoError
from sarto.configs.records import read_record
from sarto.corpus.tokens.sequences import Sequences
from sarto.jobs.encoders import families
from sarto.jobs.runtime.curves import read_curves
from sarto.jobs.runtime.failure import RestartAsked, describe
from sarto.jobs.stages.pretrain.checkpoints import Checkpoints
from tests.jobs.stages.pretrain.rank_processes import Ranks, die_when_signalled
from tests.jobs.stages.pretrain.reference import assert_same_training, make_inputs, stock_training
from tests.stage_files import published
from tests.tiny_models import FAMILIES, on_the_stock_path

pytestmark = pytest.mark.slow

# 21 sequences in batches of 10 end each epoch with a batch of one, which leaves a rank with nothing to do.
SETTINGS = {
    "epochs": 2,
    "batch_size": 10,
    "lr": 1e-3,
    "warmup_ratio": 0.2,
    "weight_decay": 0.1,
    "max_grad_norm": 2.0,
    "mask_probability": 0.4,
    "micro_batch_tokens": 40,
    "held_out_tokens": 0,
}


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    """Without dropout, and with a vocabulary that two ranks cannot halve."""
    return make_inputs(tmp_path_factory.mktemp("plain"), dropout=0.0, vocab_size=225)


@pytest.fixture(scope="module")
def noisy(tmp_path_factory):
    return make_inputs(tmp_path_factory.mktemp("noisy"), "roberta", dropout=0.1)


@pytest.fixture(scope="module")
def stock(plain):
    return stock_training(plain, SETTINGS)


@pytest.fixture(scope="module")
def undisturbed(ranks, noisy, tmp_path_factory):
    return published(ranks.train(tmp_path_factory.mktemp("whole"), noisy, SETTINGS))


def saved(scratch):
    return Checkpoints(scratch / "checkpoints").steps()


@pytest.mark.parametrize(("count", "zero_stage"), [(1, 0), (2, 0), (2, 1), (2, 2), (2, 3), (3, 0)])
def test_ranks_with_accumulation_equal_one_stock_process(ranks, plain, stock, tmp_path, count, zero_stage):
    assert_same_training(ranks.train(tmp_path, plain, SETTINGS | {"zero_stage": zero_stage}, count), stock)


def test_a_cosine_and_a_falling_rate_of_whole_word_masks_equal_a_plain_loop(ranks, plain, tmp_path):
    settings = SETTINGS | {"schedule": "cosine", "final_mask_probability": 0.2, "whole_word_masking": True}
    assert_same_training(ranks.train(tmp_path, plain, settings, 2), stock_training(plain, settings))


@pytest.mark.parametrize(
    "zero",
    [
        {"stage": 1, "offload_optimizer": {"device": "cpu"}},
        {"stage": 2, "offload_optimizer": {"device": "cpu"}, "reduce_bucket_size": 5000},
        {"stage": 3, "offload_optimizer": {"device": "cpu"}, "offload_param": {"device": "cpu"}},
    ],
)
def test_offload_trains_and_resumes_like_a_plain_loop(ranks, plain, stock, tmp_path, zero):
    settings = SETTINGS | {"deepspeed": {"zero_optimization": zero}}
    assert ranks.attempt(tmp_path, plain, settings, 2, stop_at=5) == ["interrupted"] * 2
    assert saved(tmp_path)
    out = ranks.train(tmp_path, plain, settings, 2)
    assert_same_training(out, stock)
    assert read_record(out / "record/speed.json")["zero_stage"] == zero["stage"]


def test_deepspeed_is_given_the_users_values_and_its_refusal_is_explained(ranks, plain, tmp_path):
    zero = {"stage": 2, "reduce_bucket_size": "large"}
    (error,) = ranks.attempt(tmp_path, plain, {"deepspeed": {"zero_optimization": zero}})
    assert isinstance(error, InputError)
    assert "`reduce_bucket_size`" in str(error)


def test_a_lengthened_wsd_run_equals_one_that_asked_for_as_much_at_once(ranks, noisy, tmp_path):
    settings = SETTINGS | {"schedule": "wsd", "warmup_ratio": 0, "warmup_steps": 2, "decay_ratio": 0.3}
    settings |= {
        "final_mask_probability": 0.2,
        "held_out_tokens": 90,
        "zero_stage": 3,
        "micro_batch_tokens": 999,
    }
    short = ranks.train(tmp_path / "short", noisy, settings | {"max_steps": 6, "keep_steps": [3, 6]}, 2)
    settings |= {"max_steps": 10, "keep_steps": [3, 6]}
    at_once = ranks.train(tmp_path / "at once", noisy, settings, 2)
    continued = ranks.train(tmp_path / "continued", noisy | {"earlier": short}, settings, 2)
    for folder in (".", "record/steps/3", "record/steps/6"):
        assert published(continued / folder) == published(at_once / folder)
    assert published(short / "record/steps/6") != published(at_once / "record/steps/6")
    before, after = ([p for p in read_curves(out / "record") if "lr" in p] for out in (short, continued))
    assert [point["lr"] * 1e3 for point in after] == pytest.approx([0, 0.5, *[1] * 6, 2 / 3, 1 / 3])
    # Timings differ whenever a step is computed again.
    speeds = zip(before, after, strict=False)
    assert [a["tokens_per_second"] == b["tokens_per_second"] for a, b in speeds] == [True] * 4 + [False] * 2


_PATCHES = ExitStack()


def _undo_patches():
    _PATCHES.close()


@pytest.fixture
def in_ranks(ranks):
    """Calls a function in the first two ranks' processes. What it patches there is undone after the test."""

    def call(*function):
        return [process.submit(*function).result() for process in ranks.processes[:2]]

    yield call
    call(_undo_patches)


def _use_stock(family):
    _PATCHES.enter_context(mock.patch.dict(families.FAMILIES, {family: on_the_stock_path(family)}))


@pytest.mark.parametrize(
    ("family", "zero_stage"), [("xlm-roberta", 0), ("bert", 3), ("electra", 2), ("modernbert", 0)]
)
def test_the_stock_path_trains_and_resumes_like_a_plain_loop(ranks, in_ranks, tmp_path, family, zero_stage):
    in_ranks(_use_stock, family)
    inputs, settings = make_inputs(tmp_path, family, dropout=0.0), SETTINGS | {"zero_stage": zero_stage}
    assert ranks.attempt(tmp_path, inputs, settings, 2, stop_at=5) == ["interrupted"] * 2
    assert saved(tmp_path)
    assert_same_training(ranks.train(tmp_path, inputs, settings, 2), stock_training(inputs, SETTINGS), 3e-5)


def _use_fp16_at(scale):
    """Users get fp16 on GPUs only, but a CPU overflows in it just the same."""
    _PATCHES.enter_context(mock.patch("sarto.jobs.encoders.optimizing.FP16_LOSS_SCALE", scale))
    _PATCHES.enter_context(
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
    in_ranks(_undo_patches)  # The last step again, as on a GPU that needs no loss scale.
    last = read_curves(ranks.train(tmp_path, plain, settings, 2) / "record")[-1]
    assert last["grad_norm"] == pytest.approx(stock[1][-1][1], rel=0.02)


def _run_out_of_memory_in_pass(number):
    from sarto.jobs.stages.pretrain.engine import Engine

    passes, backward = itertools.count(1), Engine.backward

    def or_run_out(engine, loss, masked, last):
        if next(passes) == number:
            loss.register_hook(mock.Mock(side_effect=torch.OutOfMemoryError, __name__="run_out"))
        backward(engine, loss, masked, last)

    _PATCHES.enter_context(mock.patch.object(Engine, "backward", or_run_out))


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
    _PATCHES.enter_context(mock.patch.object(gradient_sum, "BUCKET_VALUES", 2000))
    _PATCHES.enter_context(mock.patch.object(gradient_sum.GradientSum, "finish", noting))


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

    _PATCHES.enter_context(mock.patch.object(Engine, "backward", or_run_out))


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


def test_gradients_can_travel_in_bf16(ranks, plain, stock, tmp_path):
    out = ranks.train(tmp_path, plain, SETTINGS | {"deepspeed": {"communication_data_type": "bf16"}}, 2)
    norms = [point["grad_norm"] for point in read_curves(out / "record")]
    exact = [norm for _, norm in stock[1]]
    assert norms == pytest.approx(exact, rel=0.02)
    assert norms != pytest.approx(exact, rel=1e-5)


def _deepspeeds_private_names():
    import deepspeed

    return [
        deepspeed.comm.comm.cdb is not None,
        deepspeed.utils.groups._WORLD_GROUP is not None,
        "deepspeed.ops.__compatible_ops__" in inspect.getsource(sys.modules["deepspeed.comm.torch"]),
        "self.enable_backward_allreduce" in inspect.getsource(deepspeed.DeepSpeedEngine),
    ]


def test_deepspeed_still_uses_the_private_names_that_the_engine_sets(ranks, in_ranks, plain, tmp_path):
    ranks.train(tmp_path, plain, {"max_steps": 1}, 2)
    assert in_ranks(_deepspeeds_private_names) == [[True] * 4] * 2


@pytest.mark.parametrize("family", FAMILIES)
def test_an_export_loads_in_plain_transformers_as_what_stock_training_gives(ranks, tmp_path, family):
    inputs = make_inputs(tmp_path, family, dropout=0.0)
    out = ranks.train(tmp_path / "scratch", inputs, SETTINGS)
    exported, report = AutoModelForMaskedLM.from_pretrained(out, output_loading_info=True)
    assert not report["missing_keys"]
    expected = AutoModelForMaskedLM.from_pretrained(inputs["encoder"])
    expected.load_state_dict(stock_training(inputs, SETTINGS)[0])
    ours, theirs = (
        AutoTokenizer.from_pretrained(f)("la banca paga", return_tensors="pt")
        for f in (out, inputs["encoder"])
    )
    torch.testing.assert_close(exported(**ours).logits, expected(**theirs).logits, atol=1e-4, rtol=0)
    assert not any(str(tmp_path).encode() in content for content in published(out).values())


def test_the_pooler_of_the_base_is_kept(ranks, tmp_path):
    inputs = make_inputs(tmp_path)
    base = AutoModelForPreTraining.from_pretrained(inputs["encoder"])
    base.save_pretrained(inputs["encoder"])
    out = ranks.train(tmp_path / "scratch", inputs, {"max_steps": 1})
    assert torch.equal(AutoModel.from_pretrained(out).pooler.dense.weight, base.bert.pooler.dense.weight)


def test_the_held_out_loss_falls_and_all_is_reported(ranks, tmp_path):
    inputs = make_inputs(tmp_path, train=200, held_out=50)
    settings = {"epochs": 2, "batch_size": 25, "lr": 5e-3, "held_out_steps": 6}
    out = ranks.train(tmp_path / "scratch", inputs, settings)
    summary = read_record(out / "pretrain.json")
    assert summary["held_out_loss_after"] < summary["held_out_loss_before"] - 0.5
    assert (summary["steps"], summary["sequences"], summary["held_out_sequences"]) == (16, 400, 50)
    assert summary["tokens"] == 2 * Sequences(inputs["tokens"]).tokens
    assert [point["step"] for point in read_curves(out / "record") if "held_out_loss" in point] == [
        0,
        6,
        12,
        16,
    ]
    progress = read_record(tmp_path / "scratch/progress.json")
    assert (progress["done"], progress["total"], progress["seconds_left"]) == (16, 16, 0)
    assert progress["tokens_per_second"] > 0

    other = ranks.train(tmp_path / "other", inputs, {"max_steps": 1, "seed": 7, "zero_stage": 3}, ranks=2)
    before = read_record(other / "pretrain.json")["held_out_loss_before"]
    assert before == pytest.approx(summary["held_out_loss_before"], rel=1e-5)


def test_a_batch_without_a_masked_token_is_harmless(ranks, plain, tmp_path):
    out = ranks.train(tmp_path, plain, {"max_steps": 2, "mask_probability": 1e-9, "weight_decay": 0})
    torch.testing.assert_close(*(load_file(f / "model.safetensors") for f in (out, plain["encoder"])))
    assert read_record(out / "pretrain.json")["held_out_loss_after"] is None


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


def test_bf16_trains_on_the_cpu_too(ranks, plain, stock, tmp_path):
    out = ranks.train(tmp_path, plain, SETTINGS | {"precision": "bf16"})
    losses = [point["loss"] for point in read_curves(out / "record")]
    assert losses == pytest.approx([loss for loss, _ in stock[1]], rel=0.01)
    assert losses != pytest.approx([loss for loss, _ in stock[1]], rel=1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"train": 0}, "no text"), ({"max_length": 10}, "max_length"), ({}, "has 2, but the run has 1 steps")],
)
def test_unusable_input_is_refused(ranks, tmp_path, options, message):
    settings = {} if options else {"keep_steps": 2}
    (error,) = ranks.attempt(tmp_path / "scratch", make_inputs(tmp_path, **options), settings)
    assert isinstance(error, InputError)
    assert message in str(error)


def test_a_job_that_asked_for_gpus_never_trains_on_the_cpu(plain, tmp_path):
    lonely = Ranks(gpu=True)
    (error,) = lonely.attempt(tmp_path, plain, {}, before=partial(os.putenv, "CUDA_VISIBLE_DEVICES", ""))
    lonely.close()
    assert "asked for GPUs, but torch finds 0" in str(error)


def test_a_killed_rank_ends_the_other_at_once(ranks, plain, tmp_path):
    first, second = ranks.attempt(tmp_path, plain, SETTINGS, ranks=2, stop_at=3, before=die_when_signalled)
    assert isinstance(second, BrokenProcessPool)
    assert describe(first)[0] == "peer"
