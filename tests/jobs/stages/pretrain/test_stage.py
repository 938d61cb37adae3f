"""What the whole stage trains, exports and refuses, on real DeepSpeed ranks."""

import inspect
import os
import sys
from functools import partial
from unittest import mock

import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoModel, AutoModelForMaskedLM, AutoModelForPreTraining, AutoTokenizer

from sarto.configs.errors import InputError
from sarto.configs.records import read_record
from sarto.corpus.tokens.sequences import Sequences
from sarto.jobs.encoders import families
from sarto.jobs.runtime.curves import read_curves
from tests.jobs.stages.pretrain.rank_processes import PATCHES, Ranks, saved
from tests.jobs.stages.pretrain.reference import SETTINGS, assert_same_training, make_inputs, stock_training
from tests.stage_files import published
from tests.tiny_models import FAMILIES, on_the_stock_path

pytestmark = pytest.mark.slow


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


def _use_stock(family):
    PATCHES.enter_context(mock.patch.dict(families.FAMILIES, {family: on_the_stock_path(family)}))


@pytest.mark.parametrize(
    ("family", "zero_stage"), [("xlm-roberta", 0), ("bert", 3), ("electra", 2), ("modernbert", 0)]
)
def test_the_stock_path_trains_and_resumes_like_a_plain_loop(ranks, in_ranks, tmp_path, family, zero_stage):
    in_ranks(_use_stock, family)
    inputs, settings = make_inputs(tmp_path, family, dropout=0.0), SETTINGS | {"zero_stage": zero_stage}
    assert ranks.attempt(tmp_path, inputs, settings, 2, stop_at=5) == ["interrupted"] * 2
    assert saved(tmp_path)
    assert_same_training(ranks.train(tmp_path, inputs, settings, 2), stock_training(inputs, SETTINGS), 3e-5)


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
