import pytest
import torch

from sarto.configs.errors import SartoError
from sarto.jobs.stages.pretrain.fitting import largest_that_fits


def test_a_micro_batch_is_halved_until_it_fits_or_the_setting_is_named(caplog):
    def attempt(tokens):
        if tokens > 600:
            raise torch.OutOfMemoryError

    assert largest_that_fits(attempt, 4096, longest=512) == 512
    assert "4096 tokens do not fit" in caplog.text
    with pytest.raises(SartoError, match=r"pretrain\.max_length"):
        largest_that_fits(attempt, 4096, longest=700)
