import os
from pathlib import Path

import pytest

from sarto.jobs.runtime.garbage import collect_less_often

pytest_plugins = ["tests.browser_fixtures", "tests.sandbox_fixtures", "tests.scheduling"]

SMALL_MODEL = "google/bert_uncased_L-2_H-128_A-2"


@pytest.fixture(scope="session")
def real_data():
    """The folder of real public data sets, which are not part of this repository."""
    if not os.environ.get("SARTO_DATA"):
        pytest.skip("SARTO_DATA does not name the folder of real data")
    return Path(os.environ["SARTO_DATA"]).resolve()


@pytest.fixture(scope="session")
def small_model():
    """A real pretrained encoder of two layers, as a folder."""
    from huggingface_hub import snapshot_download

    return Path(snapshot_download(SMALL_MODEL, allow_patterns=["*.json", "*.txt", "*.safetensors"]))


def pytest_configure():
    collect_less_often()


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("no CUDA device")
