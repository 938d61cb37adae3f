"""`sarto predict` as a job: its workers, and the batches that they save."""

import json
from types import SimpleNamespace

import numpy as np
import pytest

from sarto.configs.errors import SartoError
from sarto.configs.loading.load import load_site
from sarto.jobs.models import loading, saved_batches
from sarto.jobs.models.settings import InputFile, PredictSettings
from sarto.jobs.runtime.context import Context
from sarto.jobs.runtime.monitor import PROGRESS, Interrupted
from sarto.jobs.stages.predict import KIND
from sarto.launcher.planning.grouping import plan_jobs
from sarto.slurm.in_job.allocation import Allocation
from tests.jobs.models.predicting import LABELS, ROWS, column, sarto, write_odd

pytestmark = pytest.mark.usefixtures("in_a_folder_with_small_batches")


def test_workers_share_the_batches_and_no_start_repeats_one(models, tmp_path, monkeypatch):
    real, computed = loading.load_predictor(models.plain), []

    def probabilities(inputs):
        if len(computed) == 1:
            computed.append(None)
            raise Interrupted
        computed.append(int(inputs[0].split()[-1]))
        return real.probabilities(inputs)

    monkeypatch.setattr(
        saved_batches, "load_predictor", lambda *_: SimpleNamespace(probabilities=probabilities)
    )
    (file := tmp_path / "in.csv").write_bytes(models.file.read_bytes())
    asked = PredictSettings(
        model=models.plain, files=[InputFile(path=file, name="in")], output=tmp_path / "out"
    )

    def context(rank=0, ranks=1):
        return Context("predict", asked, {}, tmp_path / "scratch", Allocation(rank, ranks))

    context().out.mkdir(parents=True)
    with pytest.raises(Interrupted):
        KIND.share(context(1, 2))
    KIND.share(context(1, 2))
    assert computed == [5, None, 15]
    progress = json.loads((context().scratch / PROGRESS).read_text())
    assert (progress["done"], progress["total"], progress["unit"]) == (9, 24, "rows")

    file.write_text(file.read_text().replace("плохо bad 16", "хорошо good 16"))
    KIND.run(context())
    assert computed[3:] == [0, 10, 15, 20]
    for batch in context().scratch.rglob("*.npz"):
        batch.write_bytes(batch.read_bytes()[:-9])
    KIND.run(context())
    assert computed[7:] == [0, 5, 10, 15, 20]
    assert (tmp_path / "out").read_text() == sarto("predict", models.plain, file).stdout


@pytest.mark.slow
def test_the_same_command_continues_a_failed_job_which_has_its_own_copy_of_standard_input(models, tmp_path):
    (folder := tmp_path / "answers").mkdir()
    # The first job finds that the output's folder is gone.
    site, output = tmp_path / "site.yaml", folder / "out.jsonl"
    site.write_text(f"backend: local\nsetup: rmdir {folder}\n")
    command = ("predict", models.odd, "-", "--skip-lines", "0", "-o", output, "--site")
    content = write_odd(tmp_path / "in.csv", ROWS).read_bytes()
    with pytest.raises(SartoError, match="cannot be written"):
        sarto(*command, site, stdin=content)
    [batch] = tmp_path.glob("runs/_store/scratch/predict/*/*/batches/*/*.npz")
    # Only a saved batch can give these answers.
    np.savez(batch, probabilities=np.load(batch)["probabilities"][:, ::-1])
    folder.mkdir()
    assert "25 rows" in sarto(*command, "local", stdin=content).stderr
    rows = list(map(json.loads, output.read_text().splitlines()))
    assert column(rows[1:], "label") == [{"yes": "no", "no": "yes"}[label] for label in LABELS]
    assert [path.name for path in (tmp_path / "runs").iterdir()] == ["_store"]


@pytest.mark.parametrize(
    ("resources", "size", "array"),
    [
        ("nodes: 3, gpus_per_node: 4, cpus_per_node: 32", 10**9, (12, 8, 1)),
        ("nodes: 3, gpus_per_node: 4, cpus_per_node: 32", 10**6, (5, 8, 1)),
        ("nodes: 2, cpus_per_node: 16", 10**9, (2, 16, 0)),
        ("nodes: 2, cpus_per_node: 16, cpus_per_trial: 4", 10**9, (8, 4, 0)),
        ("nodes: 2, cpus_per_node: 16", 10**5, None),
        ("nodes: 1, gpus_per_node: 4", 10**9, None),
    ],
)
def test_a_worker_gets_what_one_trial_would(resources, size, array, tmp_path):
    site = load_site("local", ["site.backend=slurm", f"site.resources.finetune={{{resources}}}"])
    stage = KIND.stage("predict", PredictSettings(model=tmp_path, files=()), 0, labels={"bytes": size})
    *arrays, last = (job.shape for job in plan_jobs([stage], site))
    assert [(a.workers, a.cpus_per_task, a.gpus_per_node) for a in arrays] == [array] * bool(array)
    assert (last.workers, last.tasks) == (0, 1)
