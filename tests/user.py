"""A user at a shell, on this machine or on the sandbox's login node."""

import json
import os
import subprocess
import sys
from pathlib import Path

import yaml

from sarto.configs.schema.values import PRESETS
from sarto.launcher.workspace.runs import Workspace
from tests.sandbox_fixtures import SARTO, wait_for

ROOT = Path(__file__).parent.parent
REQUESTS = {split: str(PRESETS / "demo" / f"requests_{split}.csv") for split in ("train", "dev", "test")}
# The linear model needs no torch, so this goes through a backend in seconds.
QUICK = {
    "tasks": {"requests": REQUESTS},
    "finetune": {"ngrams": {"task": "requests", "model": "linear"}},
    "ensembles": {"final": {"members": ["ngrams"]}},
}


class User:
    def __init__(self, folder, cluster=None, workspace="runs"):
        self.folder, self.cluster, self.workspace = folder, cluster, folder / workspace
        site = str(cluster.site) if cluster else "local"
        self.env = os.environ | {"SARTO_SITE": site, "SARTO_WORKSPACE": str(self.workspace), "COLUMNS": "200"}

    def start(self, *command, **options):
        line = self.cluster.command(command) if self.cluster else command
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(line, cwd=self.folder, **{"env": self.env, **pipes, **options})

    def shell(self, *command, status=0, **options):
        process = self.start(*map(str, command), **options)
        stdout, stderr = process.communicate()
        assert process.returncode == status, f"{command} gave {process.returncode}:\n{stdout}\n{stderr}"
        return subprocess.CompletedProcess(command, status, stdout, stderr)

    def sarto(self, *arguments, status=0):
        return self.shell(*SARTO, *arguments, status=status)

    def write(self, recipe, name="recipe"):
        (self.folder / f"{name}.yaml").write_text(yaml.safe_dump(recipe, sort_keys=False))
        return f"{name}.yaml"

    def toy(self, *overrides, **settings):
        """Submit `tests.toy_stage`, and return the name of its run."""
        command = (sys.executable, "-m", "tests.toy_stage", self.workspace, json.dumps(settings), *overrides)
        return self.shell(*command, env=self.env | {"PYTHONPATH": str(ROOT)}).stdout.strip()

    def run(self, name="recipe"):
        return Workspace(self.workspace).find_run(name)

    def status(self, name="recipe"):
        return json.loads(self.sarto("status", name, "--json").stdout)

    def stage(self, stage, name="recipe"):
        return next(found for found in self.status(name)["stages"] if found["name"] == stage)

    def queue(self):
        """The state of each job in the queue, by its id."""
        return dict(line.split() for line in self.shell("squeue", "-h", "-o", "%i %T").stdout.splitlines())

    def wait_for_an_empty_queue(self):
        wait_for(lambda: not self.queue(), 400)
