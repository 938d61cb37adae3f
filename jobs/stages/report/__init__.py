"""The last stage. It writes into the run's folder, and its entry in the store only says that it did."""

from importlib import import_module

from sarto.configs.schema.section import Section
from sarto.jobs.runtime.context import Context
from sarto.jobs.stages.graph import Graph
from sarto.jobs.stages.kind import StageKind
from sarto.jobs.stages.report.scores import TaskChapter
from sarto.jobs.store.store import Store


class ReportSettings(Section):
    run: str


class ReportKind(StageKind[ReportSettings]):
    name, settings, chapter = "report", ReportSettings, TaskChapter()

    def plan(self, graph: Graph) -> None:
        recipe = graph.recipe
        identity = [recipe.name, recipe.report.identity()]
        graph.add(self.stage("report", ReportSettings(run=recipe.name), identity, graph.named))

    def run(self, context: Context[ReportSettings]) -> None:
        from sarto.jobs.stages.shard.overlap import measure_overlap

        measure_overlap(context)
        # The one call upwards: the report has every kind's chapter, so its writer sits above them all.
        write = import_module("sarto.launcher.report.write").write_reports
        write(Store.around(context.scratch), context.scratch.parent.name)


KIND = ReportKind()
