"""The `report` stage. It writes into the run's folder, and its entry in the store only says that it did."""

from sarto.jobs.store import Store
from sarto.jobs.work import Work
from sarto.launcher.report.write import write_report
from sarto.launcher.workspace import Workspace


def run(work: Work) -> None:
    """The run may have been given another recipe since, and this one moved into its history."""
    key = work.scratch.parent.name
    for version in Workspace(Store.around(work.scratch).path.parent).runs_and_history():
        if version.stages[-1].key == key:
            write_report(version, version.folder)
