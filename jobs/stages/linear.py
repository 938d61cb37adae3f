"""The linear model on one task, with one seed."""

from sarto.jobs.runtime.context import Context
from sarto.jobs.stages.imports import LINEAR
from sarto.jobs.stages.search.winner import ModelKind, TrialSettings, resolve


class LinearKind(ModelKind):
    name = "linear"
    imports = LINEAR

    def run(self, context: Context[TrialSettings]) -> None:
        from sarto.jobs.models.linear import train

        training, _ = resolve(context)
        train(
            context.inputs["task"], training, context.settings.seed, out=context.out, monitor=context.monitor
        )


KIND = LinearKind()
