import pytest

from sarto.configs.errors import InputError
from sarto.configs.loading.load import load_site
from sarto.slurm.submit.request import Shape, check_options, sbatch_options


def options(*overrides, gpus=0):
    site = load_site("local", [f"site.{override}" for override in overrides])
    return sbatch_options(
        "job", Shape(gpus_per_node=gpus), site.resources_for("pretrain", "pretrain/a"), site
    )


@pytest.mark.parametrize("setting", ["account", "partition", "qos", "constraint", "reservation", "mail_user"])
def test_a_placement_is_asked_for_only_when_set_and_a_stage_can_have_its_own(setting):
    option = setting.replace("_", "-")
    assert option not in options()
    assert options(f"{setting}=site")[option] == "site"
    assert options(f"{setting}=site", f"resources.pretrain/a.{setting}=own")[option] == "own"


@pytest.mark.parametrize(
    ("resources", "gpus", "expected"),
    [
        ("{}", 1, {}),
        ("{memory: 64GB}", 0, {"mem": "64G"}),
        ("{memory: all}", 0, {"mem": "0"}),
        ("{memory_per_cpu: 1500M}", 0, {"mem-per-cpu": "1500M"}),
        ("{memory_per_gpu: 32G}", 1, {"mem-per-gpu": "32G"}),
        ("{memory_per_gpu: 32G}", 0, {}),
    ],
)
def test_memory_is_asked_for_in_one_way_or_none(resources, gpus, expected):
    asked = options(f"resources.pretrain={resources}", gpus=gpus)
    assert {option: value for option, value in asked.items() if option.startswith("mem")} == expected


def test_a_short_job_is_not_warned_as_it_starts():
    assert options("resources.pretrain.time=2h")["signal"] == "USR2@300"
    assert options("resources.pretrain.time=4m")["signal"] == "USR2@60"


@pytest.mark.parametrize(
    ("given", "variables", "named"),
    [
        ({"gpus-per-task": "1"}, {}, "`sbatch.gpus-per-task` binds GPUs"),
        ({"tres-per-task": "gres/gpu:1"}, {}, "`sbatch.tres-per-task` binds GPUs"),
        ({}, {"SBATCH_GPU_BIND": "closest"}, "SBATCH_GPU_BIND binds GPUs"),
        ({"clusters": "other"}, {}, "`sbatch.clusters` sends jobs to 'other'"),
        ({}, {"SBATCH_CLUSTERS": "ours,other"}, "SBATCH_CLUSTERS sends jobs to"),
        ({}, {"SLURM_CLUSTERS": "ours,other"}, "must share a cluster"),
        ({"container-image": "a.sqsh"}, {}, "from `sbatch` to `srun`"),
    ],
)
def test_what_slurm_would_take_and_the_job_would_fail_of_is_refused(given, variables, named, monkeypatch):
    for name, value in {"SLURM_CLUSTERS": "ours", **variables}.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(InputError, match=named):
        check_options(given, Shape(tasks_per_node=2, gpus_per_node=2))


def test_the_harmless_forms_of_those_options_pass(monkeypatch):
    monkeypatch.setenv("SLURM_CLUSTERS", "ours")
    ranks = Shape(tasks_per_node=2, gpus_per_node=2)
    assert check_options({"clusters": "ours", "gpu-bind": "none", "tres-per-task": "cpu:2"}, ranks) is None
    assert check_options({"gpus-per-task": "1"}, Shape()) is None
