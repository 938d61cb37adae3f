import subprocess
import sys
from importlib import import_module
from importlib.util import find_spec

import pytest

from sarto.jobs.runtime.hidden_package import hidden_package


def test_a_package_is_hidden_only_in_the_block_and_only_until_it_is_imported(monkeypatch):
    monkeypatch.delitem(sys.modules, "colorsys", raising=False)
    with hidden_package("colorsys"):
        assert find_spec("colorsys") is None
        with pytest.raises(ImportError):
            import_module("colorsys")
    module = import_module("colorsys")
    with hidden_package("colorsys"):
        assert import_module("colorsys") is module
    assert sys.modules["colorsys"] is module


@pytest.mark.slow
def test_pretraining_imports_deepspeed_without_mlflow():
    assert find_spec("mlflow")
    code = "import sys, sarto.jobs.stages.pretrain.training; print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "deepspeed" in imported
    assert "mlflow" not in imported
