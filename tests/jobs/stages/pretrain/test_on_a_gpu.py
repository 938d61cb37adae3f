"""The stage over NCCL on one GPU. The checks run in the rank's process, where the model is."""

import os
from functools import partial

import numpy as np
import pytest
import torch

from sarto.configs.records import read_record
from sarto.jobs.runtime.curves import read_curves
from sarto.jobs.stages.pretrain.checkpoints import Checkpoints
from tests.jobs.stages.pretrain.rank_processes import Ranks
from tests.jobs.stages.pretrain.reference import assert_same_training, make_inputs, stock_training

pytestmark = pytest.mark.gpu

SETTINGS = {"epochs": 2, "batch_size": 16, "lr": 1e-3, "mask_probability": 0.4, "micro_batch_tokens": 100}


@pytest.fixture(scope="module")
def gpu():
    ranks = Ranks(gpu=True)
    yield ranks
    ranks.close()


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return make_inputs(tmp_path_factory.mktemp("plain"), train=44, dropout=0.0)


@pytest.fixture(scope="module")
def stock(plain):
    return stock_training(plain, SETTINGS)


def assert_follows(out, stock):
    curve = [[point["loss"], point["grad_norm"]] for point in read_curves(out / "record") if "loss" in point]
    np.testing.assert_allclose(curve, stock[1], rtol=0.02)


@pytest.mark.parametrize("zero_stage", [0, 1, 2, 3])
@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
def test_an_interrupted_run_follows_stock_training(gpu, plain, stock, tmp_path, zero_stage, precision):
    settings = SETTINGS | {"zero_stage": zero_stage, "precision": precision}
    assert gpu.attempt(tmp_path, plain, settings, stop_at=10) == ["interrupted"]
    assert Checkpoints(tmp_path / "checkpoints").steps()
    out = gpu.train(tmp_path, plain, settings)
    assert_follows(out, stock)
    if precision == "fp32":
        assert_same_training(out, stock, tolerance=1e-4)
    progress = read_record(tmp_path / "progress.json")
    assert progress["gpu_memory_bytes"] > 0
    assert 0 <= progress["gpu_percent"] <= 100


def _start_loss_scale_at(scale):
    from sarto.jobs.encoders import optimizing

    optimizing.FP16_LOSS_SCALE = scale


@pytest.mark.parametrize("zero_stage", [0, 1, 2, 3])
def test_an_overflow_in_fp16_lowers_the_scale_and_loses_no_batch(gpu, plain, stock, tmp_path, zero_stage):
    gpu.processes[0].submit(_start_loss_scale_at, 2.0**26).result()
    settings = SETTINGS | {"precision": "fp16", "zero_stage": zero_stage, "checkpoint_steps": 1}
    assert_follows(gpu.train(tmp_path, plain, settings), stock)
    assert Checkpoints(tmp_path / "checkpoints").state(5).loss_scale < 2**26


def _forbid_waiting_in_passes_and_recompiling():
    from sarto.jobs.stages.pretrain.engine import Engine

    def strict(method):
        def call(*arguments):
            torch.cuda.set_sync_debug_mode("error")
            with torch.compiler.set_stance("fail_on_recompile"):
                result = method(*arguments)
            torch.cuda.set_sync_debug_mode("default")
            return result

        return call

    Engine.loss, Engine.backward = strict(Engine.loss), strict(Engine.backward)


def test_compiled_training_follows_stock_and_neither_waits_nor_recompiles(tmp_path, capfd):
    # With three layers, one whole layer hands its output on to another.
    deep = make_inputs(tmp_path / "inputs", train=44, dropout=0.0, layers=3)
    fresh = Ranks(gpu=True)
    outcomes = fresh.attempt(
        tmp_path, deep, SETTINGS | {"compile": True}, before=_forbid_waiting_in_passes_and_recompiling
    )
    fresh.close()
    assert outcomes == ["done"]
    assert read_record(tmp_path / "out/record/speed.json")["compiled"]
    assert "torch's kernel" not in capfd.readouterr().err
    assert_follows(tmp_path / "out", stock_training(deep, SETTINGS))


@pytest.mark.parametrize("zero_stage", [1, 2, 3])
def test_zero_is_never_compiled(gpu, plain, tmp_path, zero_stage):
    out = gpu.train(tmp_path, plain, SETTINGS | {"compile": True, "zero_stage": zero_stage})
    assert not read_record(out / "record/speed.json")["compiled"]


def _lose_the_compiler(cache):
    os.environ.update(CC="/no/such/cc", TRITON_CACHE_DIR=str(cache), TORCHINDUCTOR_CACHE_DIR=str(cache))


def test_without_a_compiler_training_says_so_and_goes_on(plain, stock, tmp_path, capfd):
    fresh = Ranks(gpu=True)
    outcomes = fresh.attempt(
        tmp_path, plain, SETTINGS | {"compile": True}, before=partial(_lose_the_compiler, tmp_path / "cache")
    )
    fresh.close()
    assert outcomes == ["done"]
    assert "Training without torch.compile" in capfd.readouterr().err
    assert not read_record(tmp_path / "out/record/speed.json")["compiled"]
    assert_follows(tmp_path / "out", stock)


def _shrink_the_card():
    from sarto.jobs.stages.pretrain.fitting import SLACK

    total = torch.cuda.mem_get_info()[1]
    torch.cuda.set_per_process_memory_fraction(SLACK + 2**30 / total)


def test_a_micro_batch_too_large_for_the_card_is_lowered(tmp_path):
    inputs = make_inputs(tmp_path, train=4000, hidden=512, layers=4)
    fresh, settings = Ranks(gpu=True), {"batch_size": 4000, "micro_batch_tokens": 65536}
    outcomes = fresh.attempt(tmp_path / "scratch", inputs, settings, before=_shrink_the_card)
    fresh.close()
    assert outcomes == ["done"]
    assert read_record(tmp_path / "scratch/out/record/speed.json")["micro_batch_tokens"] <= 16384
