import tempfile

import pytest
import torch

from sarto.configs.errors import SartoError
from sarto.jobs.stages.pretrain.fitting import largest_that_fits
from sarto.jobs.stages.pretrain.stage import environment
from sarto.slurm.in_job.allocation import Allocation


def test_a_micro_batch_is_halved_until_it_fits_or_the_setting_is_named(caplog):
    def attempt(tokens):
        if tokens > 600:
            raise torch.OutOfMemoryError

    assert largest_that_fits(attempt, 4096, longest=512) == 512
    assert "4096 tokens do not fit" in caplog.text
    with pytest.raises(SartoError, match=r"pretrain\.max_length"):
        largest_that_fits(attempt, 4096, longest=700)


def test_compilers_caches_do_not_follow_a_tmpdir_that_may_be_shared(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", None)
    for name in ("TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR"):
        monkeypatch.delenv(name, raising=False)
        assert environment(Allocation())[name].startswith("/tmp/torchinductor_")
        monkeypatch.setenv(name, "/local/own")
        assert environment(Allocation())[name] == "/local/own"
