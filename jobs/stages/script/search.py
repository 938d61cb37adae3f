"""A sweep over a script's parameters."""

from sarto.jobs.stages.script import ProgramKind


class ScriptSearchKind(ProgramKind):
    name = "script_search"


KIND = ScriptSearchKind()
