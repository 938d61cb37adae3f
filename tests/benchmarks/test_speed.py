import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.tiny_models import tiny_model


@pytest.mark.slow
def test_the_speed_benchmark_runs_both_sides_and_divides_their_speeds(tmp_path):
    model = tiny_model(tmp_path, "camembert", max_length=512)
    command = ["-m", "benchmarks.speed", "mlm-umberto", "--model", model, "--repeats", "1", "--threads", "1"]
    done = subprocess.run(
        [sys.executable, *command], cwd=Path(__file__).parents[2], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    figures = {
        name: float(n.replace(",", "")) for name, n in re.findall(r"(?m)^  (\w+)  ([\d,.]+)", done.stdout)
    }
    assert figures["ratio"] == pytest.approx(figures["sarto"] / figures["tuned"], abs=0.01)
