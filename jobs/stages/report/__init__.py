"""The last stage. It writes into the run's folder, and its entry in the store only says that it did."""

from functools import partial
from importlib import import_module

from sarto.configs.schema.section import Section
from sarto.jobs.runtime.context import Context
from sarto.jobs.stages.graph import Graph
from sarto.jobs.stages.imports import SCORING
from sarto.jobs.stages.kind import StageKind
from sarto.jobs.stages.report.scores import TaskChapter
from sarto.jobs.store.stage import Stage
from sarto.jobs.store.store import Store

_QUICK_BYTES = 200_000_000


class ReportSettings(Section):
    run: str


class ReportKind(StageKind[ReportSettings]):
    name, settings, chapter = "report", ReportSettings, TaskChapter()
    imports = (*SCORING, "matplotlib.figure", "sarto.jobs.reporting.drawing", "sarto.launcher.report.page")

    def plan(self, graph: Graph) -> None:
        recipe = graph.recipe
        identity = [recipe.name, recipe.report.identity()]
        graph.add(self.stage("report", ReportSettings(run=recipe.name), identity, graph.named))

    def run(self, context: Context[ReportSettings]) -> None:
        from sarto.jobs.stages.shard.overlap import measure_overlap

        # The one call upwards: the report has every kind's chapter, so its writer sits above them all.
        write_reports = import_module("sarto.launcher.report.write").write_reports
        write = partial(write_reports, Store.around(context.scratch), context.scratch.parent.name)
        try:
            measure_overlap(context)
        except Exception:  # The stage fails, so that it is tried again, but the user has the scores.
            write()
            raise
        write()


KIND = ReportKind()


def is_quick(stage: Stage, store: Store) -> bool:
    """Whether the login node can make this report in a few seconds."""
    from sarto.jobs.stages.shard.overlap import bytes_to_read

    return bytes_to_read(stage, store) <= _QUICK_BYTES
