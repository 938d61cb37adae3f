"""The `report` stage. It writes into the run's folder, and its entry in the store only says that it did."""

from sarto.jobs.runtime.context import Context
from sarto.jobs.store.store import Store
from sarto.launcher.report.write import write_report
from sarto.launcher.workspace.runs import Workspace


def run(context: Context) -> None:
    """The run may have been given another recipe since, and this one moved into its history."""
    key = context.scratch.parent.name
    for version in Workspace(Store.around(context.scratch).path.parent).runs_and_history():
        if version.stages[-1].key == key:
            write_report(version, version.folder)
