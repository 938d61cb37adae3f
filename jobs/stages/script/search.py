"""A sweep over a script's parameters."""

from sarto.jobs.runtime.context import Context
from sarto.jobs.stages.script import ProgramKind
from sarto.jobs.stages.script.settings import ScriptSettings


class ScriptSearchKind(ProgramKind):
    name = "script_search"

    def run(self, context: Context[ScriptSettings]) -> None:
        from sarto.jobs.stages.script.trials import sweep

        sweep(context)


KIND = ScriptSearchKind()
