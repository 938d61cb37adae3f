"""A trial that is stopped, killed, or short of memory or disk."""

import errno
import os
import resource
import shutil
import signal
from itertools import count
from threading import current_thread
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from sarto.jobs.models.network.heads import Network
from sarto.jobs.runtime.context import Context
from sarto.jobs.runtime.curves import read_curves
from sarto.jobs.runtime.monitor import Interrupted
from sarto.jobs.stages import fold
from sarto.jobs.stages.trial import loop
from sarto.jobs.stages.trial.checkpoints import load_checkpoint, save_checkpoint
from sarto.jobs.sweep.experiment import TrialLost
from sarto.jobs.tasks.predictions import read_probabilities
from tests.monitors import Fault, Killed
from tests.stage_files import published
from tests.tiny_models import tiny_model
from tests.tiny_tasks import fit


@pytest.fixture(scope="module")
def one_fold(task, tmp_path_factory):
    context = Context(
        "fold", fold.FoldSettings(number=1, folds=8), {"task": task}, tmp_path_factory.mktemp("fold")
    )
    fold.KIND.run(context)
    return context.out


def test_patience_ends_a_trial_with_the_same_best_epoch_also_after_a_stop(task, encoder, tmp_path):
    whole = fit(task, encoder, tmp_path / "whole", epochs=8, keep=False)
    assert whole.best_epoch + 2 < 8
    with pytest.raises(Interrupted):
        fit(
            task,
            encoder,
            tmp_path,
            epochs=8,
            patience=2,
            monitor=Fault(Interrupted, 13 * whole.best_epoch + 20),
        )
    # The second call stands for a restart after the last epoch, and trains no further.
    for _ in range(2):
        result = fit(task, encoder, tmp_path, epochs=8, patience=2)
        assert result.history == whole.history[: whole.best_epoch + 2]
        assert (result.best_epoch, result.stopped) == (whole.best_epoch, False)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "fault", "every", "settings"),
    [
        ("task", Interrupted, 8, {"refit": True}),
        ("task", Killed, 19, {"refit": True}),
        ("task", Interrupted, 12, {"model": "fusion", "epochs": 2}),
        ("one_fold", Interrupted, 10, {"epochs": 2}),
        ("entities", Interrupted, 17, {"micro_batch_tokens": 100, "epochs": 2}),
    ],
)
def test_an_interrupted_trial_ends_with_the_same_bytes(
    request, encoder, tmp_path, kind, fault, every, settings
):
    """An epoch has 11 steps or more. So a stop after fewer gets anywhere only by saving in mid-epoch."""
    task = request.getfixturevalue(kind)
    expected = fit(task, encoder, tmp_path / "calm", **settings)
    heard = {}

    def on_epoch(epoch, figures):
        assert heard.setdefault(epoch, figures) == figures
        return True

    for faults in count():
        assert faults < 20, "it makes no progress"
        torch.manual_seed(faults)
        try:
            result = fit(
                task, encoder, tmp_path / "rough", monitor=Fault(fault, every), on_epoch=on_epoch, **settings
            )
            break
        except fault:
            continue
    assert faults >= 2
    assert result == expected
    assert tuple(heard.values()) == expected.history
    assert published(tmp_path / "rough/out") == published(tmp_path / "calm/out")
    assert read_curves(tmp_path / "rough/out/record") == read_curves(tmp_path / "calm/out/record")


@pytest.fixture(scope="module")
def stopped(task, encoder, tmp_path_factory):
    """A trial that was killed in its third epoch, and the files of one that was not."""
    folder = tmp_path_factory.mktemp("stopped")
    assert fit(task, encoder, folder / "calm").history[1]["score"] > 0
    with pytest.raises(Killed):
        fit(task, encoder, folder / "rough", monitor=Fault(Killed, 30))
    return folder / "rough", published(folder / "calm/out")


@pytest.mark.parametrize(
    ("files", "damage", "epoch"),
    [
        ("last.pt", "cut short", 1),
        ("last.pt", "one byte", 1),
        ("last*.pt", "one byte", 0),
        ("best*", "gone", 0),
    ],
)
def test_a_damaged_checkpoint_falls_back_to_the_one_before(
    task, encoder, stopped, tmp_path, caplog, files, damage, epoch
):
    scratch = shutil.copytree(stopped[0], tmp_path / "scratch")
    for file in (scratch / "checkpoint").glob(files):
        content = bytearray(file.read_bytes())
        content[len(content) // 2] ^= 64
        file.write_bytes(content if damage == "one byte" else content[:1000])
        if damage == "gone":
            file.unlink()
    monitor = Fault(Killed, 0)
    fit(task, encoder, scratch, monitor=monitor)
    assert -monitor.left // 13 == 3 - epoch, "an epoch has 13 checks"
    assert "last.pt is damaged" in caplog.text
    assert published(scratch / "out") == stopped[1]


def test_a_checkpoint_with_any_byte_changed_is_refused_or_loads_the_same(tmp_path):
    save_checkpoint(file := tmp_path / "last.pt", {"step": 7, "weights": torch.arange(40.0)})
    content, refused = file.read_bytes(), 0
    for place in range(len(content)):
        file.write_bytes(content[:place] + bytes([content[place] ^ 24]) + content[place + 1 :])
        if loaded := load_checkpoint(file):
            assert (loaded["step"], loaded["weights"].tolist()) == (7, list(range(40))), place
        else:
            refused += 1
    assert refused > 160


def test_a_long_epoch_is_saved_by_the_clock_and_only_saves_wait_for_the_disk(
    task, encoder, stopped, tmp_path, monkeypatch
):
    monitor, flushed = Fault(Killed, 9), []
    monitor._progress_file = tmp_path / "progress.json"
    with monkeypatch.context() as patch, pytest.raises(Killed):  # noqa: PT012
        patch.setattr(loop, "time", SimpleNamespace(monotonic=lambda: -60 * monitor.left))
        patch.setattr(os, "fsync", lambda _: flushed.append((current_thread(), monitor.left)))
        fit(task, encoder, tmp_path, monitor=monitor, checkpoint_every="3m")
    assert load_checkpoint(tmp_path / "checkpoint/last.pt")["learner"]["step"] == 6
    assert (tmp_path / "progress.json").exists()
    # TensorBoard flushes in a thread of its own, and as it is closed.
    assert [9 - left for thread, left in flushed if left and thread is current_thread()] == [3, 6]
    fit(task, encoder, tmp_path)
    assert published(tmp_path / "out") == stopped[1]


def test_running_out_of_gpu_memory_halves_the_micro_batches_and_gives_the_same_model(
    task, tmp_path, monkeypatch
):
    encoder, passes, room = tiny_model(tmp_path / "encoder", dropout=0), count(), 20
    fit(task, encoder, tmp_path / "calm", epochs=1, lr=1e-4)
    forward, refused = Network.__call__, []

    def run_out(gradient):
        raise torch.OutOfMemoryError

    def in_little_memory(network, examples):
        """From the fourth pass on, and within the backward pass."""
        logits, tokens = forward(network, examples), sum(len(example.ids) for example in examples)
        if network.training and next(passes) >= 3 and tokens > room:
            refused.append(tokens)
            logits.register_hook(run_out)
        return logits

    monkeypatch.setattr(Network, "__call__", in_little_memory)
    fit(task, encoder, tmp_path / "tight", epochs=1, lr=1e-4)
    assert 2 <= len(refused) <= 4
    calm, tight = (read_probabilities(tmp_path / name / "out", "dev") for name in ("calm", "tight"))
    np.testing.assert_allclose(tight, calm, atol=1e-5)
    room = 1
    with pytest.raises(TrialLost, match="gpus_per_trial"):
        fit(task, encoder, tmp_path / "hopeless")


def test_a_full_disk_is_named_and_spares_the_last_checkpoint(tmp_path):
    save_checkpoint(tmp_path / "last.pt", {"step": 1})
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
    try:
        with pytest.raises(OSError, match=f"Errno {errno.EFBIG}"):
            save_checkpoint(tmp_path / "last.pt", {"step": 2, "weights": torch.ones(100_000)})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert load_checkpoint(tmp_path / "last.pt")["step"] == 1
    assert [file.name for file in tmp_path.iterdir()] == ["last.pt"]
