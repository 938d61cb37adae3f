"""The wheel is whole, and the demo runs from it outside the checkout."""

import json
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest

from tests.user import ROOT, User

PACKAGES = ("configs", "corpus", "jobs", "launcher", "slurm")


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    source = tmp_path_factory.mktemp("source")
    for name in PACKAGES:
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("setup.cfg", "pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation", source], check=True, capture_output=True
    )
    return next(source.glob("dist/*.whl"))


def test_the_wheel_holds_every_file_and_only_the_sarto_namespace(wheel):
    files = (path for name in PACKAGES for path in (ROOT / name).rglob("*") if path.is_file())
    expected = {f"sarto/{path.relative_to(ROOT)}" for path in files if "__pycache__" not in path.parts}
    assert {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name} == expected


@pytest.mark.slow
@pytest.mark.timeout(1200)
def test_the_demo_runs_from_the_wheel_beside_a_users_own_modules(wheel, tmp_path):
    # A new environment that borrows this one's libraries, but never reads its editable install's .pth file.
    venv = tmp_path / "venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    pip = [sys.executable, "-m", "pip", "--python", venv / "bin/python"]
    subprocess.run([*pip, "install", "--quiet", "--no-deps", "--no-index", wheel], check=True)
    next(venv.glob("lib/*/site-packages")).joinpath("libraries.pth").write_text(sysconfig.get_path("purelib"))

    user = User(tmp_path / "home")
    (user.folder / "corpus").mkdir(parents=True)
    for module in ("corpus/__init__.py", "jobs.py", "configs.py", "torch.py"):
        (user.folder / module).write_text("raise SystemExit('a user\\'s own module was imported')")
    sarto = venv / "bin/sarto"
    assert user.shell(sarto, "--version").stdout.startswith("sarto 0.")
    where = user.shell(
        venv / "bin/python", "-P", "-c", "import sarto.jobs; print(sarto.jobs.__file__)"
    ).stdout
    assert Path(where).is_relative_to(venv)
    two_ranks = "site.resources.pretrain={ranks_per_node: 2, gpus_per_node: 0}"
    assert "final (vote)" in user.shell(sarto, "run", "demo", "--site", "local", two_ranks).stdout

    run = user.workspace / "demo"
    learnt = json.loads((run / "encoders/town-bert/pretrain.json").read_text())
    assert learnt["held_out_loss_after"] < learnt["held_out_loss_before"]
    # Each class is a quarter of dev. 29% of dev is about schemes that only the unlabelled text explains.
    models = json.loads((run / "results.json").read_text())["tasks"]["requests"]["models"]
    accuracy = {model["name"]: model["scores"]["dev"]["accuracy"]["mean"] for model in models}
    assert 0.65 < min(accuracy.values()) <= accuracy["adapted/tiny"] < accuracy["adapted/town-bert"] < 1
    assert "its base, tiny." in (run / "report.html").read_text()

    longer = user.shell(
        sarto, "run", "demo", "--dry-run", two_ranks, "encoders.town-bert.pretrain.epochs=10"
    ).stdout
    assert f"pretrain/town-bert: {2 * learnt['steps']} steps" in longer
    assert "at its last speed here" in longer
