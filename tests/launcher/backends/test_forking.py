from importlib.util import find_spec
from types import SimpleNamespace

import pytest

from sarto.configs.schema.site import Site
from sarto.jobs.stages.kinds import KINDS
from sarto.launcher.backends.backend import Draft
from sarto.launcher.backends.forking import imports_of
from sarto.slurm.submit.request import Shape
from tests.user import QUICK, User


def draft(kinds=("linear",), gpus=0, **site):
    stages = [SimpleNamespace(kind=kind) for kind in kinds]
    return Draft(
        SimpleNamespace(stages=stages, shape=Shape(gpus_per_node=gpus)), None, "", Site(**site), None
    )


def test_a_job_starts_afresh_where_its_imports_could_turn_out_otherwise():
    assert "sarto.jobs.models.linear" in imports_of(draft())
    others = [draft(gpus=1), draft(setup=["module load x"]), draft(python="py"), draft(["linear", "script"])]
    others.append(draft(env={"SARTO_FORK": "0"}))
    assert [imports_of(other) for other in others] == [[]] * 5


@pytest.mark.slow
def test_every_module_that_a_kind_names_exists():
    names = {name for kind in KINDS.values() for name in kind.imports}
    assert [name for name in names if not find_spec(name)] == []


@pytest.mark.slow
def test_no_job_of_a_local_run_imports_its_libraries_itself(tmp_path):
    user = User(tmp_path)
    user.sarto("run", user.write(QUICK), "site.env={PYTHONPROFILEIMPORTTIME: '1'}")
    lines = [line for log in user.workspace.glob("_store/jobs/*/*_log.out") for line in log.open()]
    imported = {line.rpartition("|")[2].strip() for line in lines if line.startswith("import time")}
    assert imported
    assert not imported & {"numpy", "sklearn", "matplotlib", "submitit"}
