"""Jobs in a real container. `SARTO_TEST_IMAGE` names an image for the demo, with this Python's libc."""

import json
import os
import shutil
import sys

import pytest

from sarto.jobs.sweep.ledger import read_ledger
from tests.cluster.test_jobs import job_of, what_ranks_saw
from tests.cluster.test_sweeps import starts
from tests.user import ROOT

pytestmark = [
    pytest.mark.slurm,
    pytest.mark.skipif(not shutil.which("apptainer"), reason="there is no apptainer"),
]


def image_of_this_machine(image, shown):
    """Only mount points, and an environment of its own."""
    (image / ".singularity.d/env").mkdir(parents=True)
    (image / ".singularity.d/env/90-environment.sh").write_text(f"export PYTHONPATH={ROOT}\n")
    for folder in shown:
        (image / folder[1:]).mkdir(parents=True, exist_ok=True)
    for name in ("bin", "lib", "lib64"):
        (image / name).symlink_to(f"usr/{name}")
    return str(image)


def contained(user, *folders, image=None):
    """The image, and the overrides that run jobs in it."""
    shown = {sys.base_prefix, sys.prefix, *(entry for entry in sys.path if "site-packages" in entry)}
    shown |= {str(ROOT), str(user.workspace), *map(str, folders)}
    if not image:
        shown |= {"/usr", "/etc"}
        image = image_of_this_machine(user.folder / "image", shown)
    options = ["--userns", "--cleanenv", "--no-home", "--bind", ",".join(sorted(shown))]
    container = json.dumps([shutil.which("apptainer"), "exec", *options, image])
    return image, [f"site.container={container}", f"site.python={sys.executable}"]


def test_a_job_runs_its_copy_of_the_code_with_a_clean_environment(user):
    image, site = contained(user)
    name = user.toy(*site)
    user.wait_for_an_empty_queue()
    ranks = what_ranks_saw(user, name)
    assert [rank["host"] for rank in ranks] == ["node1", "node2"]
    for rank in ranks:
        assert rank["environment"]["APPTAINER_CONTAINER"] == image
        assert rank["environment"]["PYTHONPATH"].split(":")[1:] == [str(ROOT)]
        assert rank["code"].startswith(str(user.workspace / "_store/code"))
    assert job_of(user, name).attempts()[0].verdict().action == "done"


@pytest.mark.timeout(1200)
def test_the_demo_pretrains_on_two_nodes_sweeps_with_ray_and_reports(user, small_model):
    image, site = contained(user, small_model.parents[2], image=os.environ.get("SARTO_TEST_IMAGE"))
    smaller = [
        "encoders.town-bert.pretrain.epochs=1",
        "finetune.adapted.encoders=[town-bert]",
        "finetune.adapted.seeds=[1]",
        "finetune.adapted.search={trials: 2, space: {lr: {loguniform: [5e-4, 1e-3]}}}",
    ]
    user.sarto("run", "demo", "--wait", *site, *smaller)

    run = user.run("demo")
    results = json.loads((run.folder / "results.json").read_text())
    assert results["complete"]
    pretraining = results["pretraining"]["town-bert"]
    [trained] = [run.output(stage) for stage in run.stages if stage.kind == "pretrain"]
    assert json.loads((trained / "record/speed.json").read_text())["ranks"] == 2
    assert pretraining["held_out_loss_after"] < pretraining["held_out_loss_before"]
    task = results["tasks"]["requests"]
    [tuned] = [model for model in task["models"] if model["name"] == "adapted"]
    assert tuned["scores"]["dev"]["accuracy"]["mean"] > task["majority"]["scores"]["dev"]["accuracy"]
    [sweep] = [run.output(stage) for stage in run.stages if stage.kind == "search"]
    logs = [sweep / f"record/{trial.name}.log" for trial in read_ledger(sweep / "search.json")]
    assert {host for log in logs for host, _ in starts(log)} == {"node1", "node2"}
    scripts = [script.read_text() for script in user.workspace.rglob("python.sh")]
    assert {image in script for script in scripts} == {True}
