"""Fine-tuning and sweeps through `sarto run`, on the sandbox's two nodes."""

import json
import re
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from sarto.jobs.sweep.ledger import read_ledger
from sarto.launcher.workspace.runs import Workspace
from tests.jobs.sweep.inputs import write_rows
from tests.sandbox_fixtures import submit, wait_for
from tests.tiny_models import tiny_model

pytestmark = pytest.mark.slurm

GROUP = {"task": "moods", "encoders": ["tiny"], "epochs": 4, "batch_size": 8, "lr": 3e-3}


class Project:
    def __init__(self, user):
        self.user, self.cluster, folder = user, user.cluster, user.folder
        self.workspace = Workspace(user.workspace)
        write_rows(folder / "train.tsv", 160, seed=1)
        write_rows(folder / "dev.tsv", 64, seed=2)
        tiny_model(folder / "encoder")

    def submit(self, name, group, *overrides):
        recipe = {
            "tasks": {"moods": {"train": "train.tsv", "dev": "dev.tsv"}},
            "encoders": {"tiny": {"base": "encoder"}},
            "finetune": {"main": group},
        }
        self.user.sarto("run", self.user.write(recipe, name), *overrides)

    def stages(self, name, kind):
        return [stage for stage in self.workspace.find_run(name).stages if stage.kind == kind]

    def outputs(self, name, kind):
        run = self.workspace.find_run(name)
        return [output for stage in self.stages(name, kind) if (output := run.output(stage))]

    def until(self, condition):
        """Fails as soon as no job is left that could bring it about."""

        def met():
            jobs, result = self.user.queue(), condition()
            assert result or jobs, "the jobs ended first"
            return result

        return wait_for(met, seconds=500)

    def finish(self):
        self.until(lambda: not self.user.queue())

    def ray_processes(self, node):
        """By their title or program, with the folder that they work in. One that is exiting has neither."""
        found = []
        for process in self.cluster.processes(node):
            with suppress(psutil.Error):
                if "/sarto-ray-" in (folder := process.cwd()) and (words := process.cmdline()):
                    found.append((Path(words[0]).name, process, folder))
        return found

    def all_ray_processes(self):
        return [found for node in self.cluster.nodes for found in self.ray_processes(node)]

    @contextmanager
    def trials_held(self):
        """Keeps the running job where it is, so that what a test does next does not race with it."""
        workers = [
            process for name, process, _ in self.all_ray_processes() if name.startswith("ray::Implicit")
        ]
        assert workers
        for worker in workers:
            worker.suspend()
        try:
            [job] = [job for job, state in self.user.queue().items() if state == "RUNNING"]
            yield job
        finally:
            for worker in workers:
                with suppress(psutil.NoSuchProcess):
                    worker.resume()


@pytest.fixture
def project(user):
    yield (project := Project(user))
    assert not project.all_ray_processes()


def starts(log):
    """The host and devices of each start of a trial."""
    return re.findall(r"^host=(\S+) CUDA_VISIBLE_DEVICES=(\S*)$", log.read_text(), re.MULTILINE)


def test_an_asha_sweep_stops_trials_early_survives_a_preemption_and_extends(project):
    space = {"lr": {"loguniform": [1e-5, 1e-2]}, "batch_size": {"choice": [8, 16]}}
    group = {**GROUP, "search": {"trials": 12, "early_stopping": "asha", "space": space}}
    project.submit("sweep", group)
    ledger = project.workspace.store.scratch(*project.stages("sweep", "search")) / "ledger.json"

    def ended():
        return [entry for entry in read_ledger(ledger) if entry.state != "running"] if ledger.exists() else []

    project.until(lambda: len(ended()) >= 3)
    with project.trials_held():
        before = ended()
        homes = [Path(folder) for name, _, folder in project.all_ray_processes() if name == "raylet"]
        submit(project.cluster, "true", "--partition=urgent", "--nodes=2", "--exclusive")
        wait_for(lambda: any((home / "stop").exists() or not home.exists() for home in homes))
    project.finish()

    [twelve] = project.outputs("sweep", "search")
    trials = read_ledger(twelve / "search.json")
    logs = {trial.number: starts(twelve / f"record/{trial.name}.log") for trial in trials}
    assert len(before) < len(trials) == 12
    assert {trial.state for trial in trials} == {"finished", "stopped"}
    assert all((len(trial.curve) == 4) == (trial.state == "finished") for trial in trials)
    assert {host for log in logs.values() for host, _ in log} == {"node1", "node2"}
    assert all(trial in trials and len(logs[trial.number]) == 1 for trial in before)
    assert max(map(len, logs.values())) == 2, "no trial was resumed"
    assert {file.suffix for file in twelve.rglob("*.*")} == {".json", ".log"}

    project.submit("sweep", group, "finetune.main.search.trials=16")
    project.finish()

    [sixteen], [model] = project.outputs("sweep", "search"), project.outputs("sweep", "trial")
    extended = read_ledger(sixteen / "search.json")
    assert extended[:12] == trials
    assert [starts(sixteen / f"record/{trial.name}.log") for trial in trials] == list(logs.values())
    assert len({trial.settings["lr"] for trial in extended if trial.curve}) == 16
    winner = extended[json.loads((sixteen / "search.json").read_text())["winner"] - 1]
    assert winner.settings.items() <= json.loads((model / "sarto_model.json").read_text())["settings"].items()


def test_requeued_fine_tuning_keeps_finished_trials_and_shares_its_nodes_with_another_ray(project):
    project.submit("seeds", {**GROUP, "seeds": [1, 2, 3, 4, 5]})
    project.until(lambda: project.outputs("seeds", "trial"))
    with project.trials_held() as job:
        before = {output: starts(output / "record/trial.log") for output in project.outputs("seeds", "trial")}
        search = {"method": "grid", "space": {"linear_c": {"choice": [0.1, 1]}}}
        project.submit("other", {"task": "moods", "model": "linear", "search": search})
        project.until(lambda: [name for name, *_ in project.ray_processes("node1")].count("raylet") == 2)
        homes = {folder for name, _, folder in project.all_ray_processes() if name == "raylet"}
        project.until(lambda: project.outputs("other", "search"))
        project.cluster.run(["scontrol", "requeue", job])
    project.finish()

    after = {output: starts(output / "record/trial.log") for output in project.outputs("seeds", "trial")}
    assert len(before) < len(after) == 5
    assert before.items() <= after.items()
    assert max(map(len, after.values())) == 2, "no trial was resumed"
    assert {host for log in after.values() for host, _ in log} == {"node1", "node2"}
    assert project.outputs("seeds", "report")
    assert project.outputs("other", "report")
    assert not any(Path(home).exists() for home in homes)


def test_each_trial_is_given_a_gpu_of_its_own_and_fails_where_it_finds_none(project):
    site = "site.resources.finetune={nodes: 2, gpus_per_node: 2, cpus_per_node: 2, memory: 4G}"
    # A machine's real GPUs would be found under the scheduling GPUs' numbers.
    if Path("/dev/nvidiactl").exists():
        pytest.skip("this machine has real GPUs")
    project.submit("gpus", {**GROUP, "seeds": [1, 2, 3, 4]}, site)
    project.finish()

    run = project.workspace.find_run("gpus")
    logs = [run.record(stage) / "trial.log" for stage in project.stages("gpus", "trial")]
    assert sorted(start for log in logs for start in starts(log)) == [
        (node, device) for node in ("node1", "node2") for device in "01"
    ]
    assert all("asked for GPUs, but torch finds 0" in log.read_text() for log in logs)
    assert not project.outputs("gpus", "trial")
