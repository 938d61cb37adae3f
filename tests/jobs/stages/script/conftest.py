import pytest
import yaml

from sarto.configs.loading.load import load_recipe, load_site
from sarto.jobs.runtime.context import Context
from sarto.jobs.runtime.monitor import Monitor
from sarto.jobs.stages.script import KIND
from sarto.jobs.stages.script.running.execution import ProgramRun
from sarto.launcher.submit.dispatch import store_copies
from sarto.launcher.submit.launch import intend
from sarto.launcher.workspace.runs import Workspace


class Watcher(Monitor):
    """Counts what a job would hear, and is told to stop by the test."""

    stopping = False

    def __init__(self):
        super().__init__()
        self.saves = 0

    def saved(self):
        self.saves += 1


class Folder:
    """A user's project, planned and run in this process."""

    def __init__(self, path):
        self.path, self.workspace = path, Workspace(path / "runs")

    def write(self, files):
        for name, text in files.items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_text(text)

    def intend(self, **scripts):
        self.write({"recipe.yaml": yaml.safe_dump({"scripts": scripts})})
        return intend(load_recipe(self.path / "recipe.yaml"), load_site("local"), self.workspace)

    def submit(self, **script):
        """Returns what makes the `ProgramRun` of each start."""
        plan, store = self.intend(mine=script).plan, self.workspace.store
        store.path.mkdir(parents=True, exist_ok=True)
        store_copies(store, plan)
        stage = plan.stages[0]

        def start():
            context = Context(stage.name, KIND.read(stage), {}, store.scratch(stage), monitor=Watcher())
            execution = ProgramRun(context, script.get("params", {}), context.scratch, self.path / "log")
            execution.prepare()
            return execution

        return start


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path / "project")
