import re
import subprocess
import sys
from pathlib import Path
from typing import get_args

from sarto.configs.schema.training import Training
from sarto.configs.task_kinds import FIXED_SETTINGS, METRICS, ChosenMetric, KindName, metrics_for
from sarto.jobs.tasks.kinds import TASK_KINDS

ROOT = Path(__file__).parents[3]


def test_recipes_offer_the_kinds_and_metrics_that_there_are():
    assert get_args(KindName) == tuple(kind.name for kind in TASK_KINDS.values())
    assert set(get_args(ChosenMetric)) == set(METRICS)
    for name, kind in TASK_KINDS.items():
        assert kind.default_metric in kind.shown
        assert set(kind.shown) <= set(kind.metrics) & set(METRICS) == set(metrics_for(name))
        assert set(FIXED_SETTINGS.get(name, {})) <= set(Training.model_fields)


def test_listing_the_kinds_imports_no_numeric_library():
    heavy = "{'numpy', 'pyarrow', 'scipy', 'sklearn', 'torch'}"
    code = f"import sys, sarto.jobs.tasks.kinds; sys.exit(sorted({heavy} & set(sys.modules)) or 0)"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_no_other_code_asks_which_kind_it_has():
    asks = re.compile(rf"""(==|!=|\bin|\bcase) [(\[{{]?["']({"|".join(TASK_KINDS)})["']""")
    files = [file for top in ("configs", "corpus", "jobs", "launcher") for file in (ROOT / top).rglob("*.py")]
    assert len(files) > 100
    assert [file for file in files if asks.search(file.read_text())] == []
