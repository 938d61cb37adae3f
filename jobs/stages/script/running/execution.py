"""One start of a program, watched until it ends."""

import math
import signal
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from sarto.configs.atomic import follow_umask
from sarto.configs.schema.script import Value
from sarto.jobs.runtime.context import Context
from sarto.jobs.runtime.curves import write_curves
from sarto.jobs.runtime.failure import LostProcess, ProgramFailed, RestartAsked
from sarto.jobs.runtime.monitor import Interrupted
from sarto.jobs.runtime.restart_policy import AGAIN
from sarto.jobs.runtime.supervisor import Exit
from sarto.jobs.stages.script.record import FAILURE, curve_points, last_values, write_result
from sarto.jobs.stages.script.running.folders import Folders
from sarto.jobs.stages.script.running.invocation import launch_of
from sarto.jobs.stages.script.running.program import Program, started
from sarto.jobs.stages.script.running.traces import Traces
from sarto.jobs.stages.script.settings import ScriptSettings

_SECONDS_BETWEEN_LOOKS = 0.05
_BUSY_SHARE = 0.02
"""Of one core. A program that only sleeps and polls uses less."""

Attend = Callable[[Program, bool], None]
"""Is called often while the program runs, with whether it has just given a sign of life."""


@dataclass
class ProgramRun:
    """A program with its values. Of several ranks, only the first prepares, looks at files and finishes."""

    context: Context[ScriptSettings]
    params: Mapping[str, Value]
    root: Path
    log: Path | None = None
    traces: Traces | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        settings = self.context.settings
        self.folders = Folders(self.root, Path(settings.script.folder), settings.code)
        self._curves: list[dict[str, float]] = []
        self._latest: dict[str, float] = {}

    def prepare(self) -> None:
        """Before each start."""
        self.folders.prepare()
        (self.folders.record / FAILURE).unlink(missing_ok=True)
        script = self.context.settings.script
        self.traces = Traces(self.folders, script.metrics, [*script.command, *map(str, self.params.values())])
        self._keep_curves()

    def run(self, variables: Mapping[str, str], attend: Attend, stop_file: Path | None = None) -> None:
        """Returns only if the program finished. `variables` are the environment to start from."""
        monitor = self.context.monitor
        monitor.check()
        launch = launch_of(self.context, self.folders, self.params, variables)
        reading, scanning = _Pace(0.1), _Pace(1)
        self._show()
        with started(launch._replace(stop_file=str(stop_file) if stop_file else None), self.log) as program:
            life = _Life(program)
            while (ending := program.wait(_SECONDS_BETWEEN_LOOKS)) is None:
                if monitor.stopping:
                    program.stop()
                alive = reading.call(self._read) | scanning.call(lambda: self._scan() | life.stirred())
                if alive:
                    self._show()
                attend(program, alive)
        if self.traces:
            follow_umask(self.root)  # Another account may be the one to continue it.
        stopped = ending.stopped or monitor.stopping
        self._scan(on_purpose=ending.status == AGAIN or (stopped and 0 <= ending.status < 128))
        self._show()
        if stopped:
            raise Interrupted
        if ending.status:
            error = _error(launch.command[0], ending, program.last_lines())
            if isinstance(error, ProgramFailed):
                with suppress(OSError), (self.folders.record / FAILURE).open("x") as first:
                    first.write(str(error))
            raise error

    def finish(self) -> None:
        """Leave the stage ready to be published."""
        assert self.traces
        self._read()
        self.folders.collect()
        write_result(self.folders.record, self.context.settings, self.params, self.traces)

    def _read(self) -> bool:
        if changed := bool(self.traces and self.traces.read()):
            self._keep_curves()
        return changed

    def _keep_curves(self) -> None:
        assert self.traces
        self._latest = {k: v for k, v in last_values(self.traces.points).items() if v is not None}
        with suppress(OSError):
            write_curves(self.folders.record, curves := curve_points(self.traces.points), self._curves)
            self._curves = curves

    def _scan(self, on_purpose: bool = False) -> bool:
        if not self.traces:
            return False
        changed = self.traces.scan(on_purpose or self.context.monitor.stopping) | self._read()
        if self.traces.has_saved(on_purpose):
            self.context.monitor.saved()
        return changed

    def _show(self) -> None:
        """For `status` and the dashboard. It is a sign of life too."""
        monitor = self.context.monitor
        if self._curves:
            loss = self._latest.get("loss", math.nan)
            monitor.progress(
                self._curves[-1]["step"], 0, "steps", phase=None, loss=loss, metrics=self._latest
            )
        else:
            monitor.note(phase="no metrics yet")


class _Pace:
    """Spaces calls out, the more so the longer they take and the longer the program has run."""

    def __init__(self, seconds: float) -> None:
        self._least, self._born = seconds, time.monotonic()
        self._due = self._born + seconds

    def call(self, look: Callable[[], bool]) -> bool:
        if (began := time.monotonic()) < self._due:
            return False
        answer, now = look(), time.monotonic()
        self._due = now + min(60, max(self._least, 20 * (now - began), min(5, (now - self._born) / 200)))
        return answer


class _Life:
    def __init__(self, program: Program) -> None:
        self._program, self._printed, self._cpu, self._at = program, 0, 0.0, time.monotonic()

    def stirred(self) -> bool:
        """Whether it has printed or computed since this last said so."""
        printed, cpu, now = self._program.printed, self._program.cpu_seconds(), time.monotonic()
        stirred = printed > self._printed or cpu - self._cpu > max(0.05, _BUSY_SHARE * (now - self._at))
        if stirred or cpu < self._cpu:
            self._printed, self._cpu, self._at = printed, cpu, now
        return stirred


def _error(program: str, ending: Exit, lines: list[str]) -> Exception:
    """Its first line stands alone in tables."""
    name, status = Path(program).name, ending.status
    if ending.refusal:
        advice = "Check that it exists on the compute nodes, along with any `#!` interpreter."
        return ProgramFailed(f"{name} could not be started: {ending.refusal}. {advice}")
    if status == AGAIN:
        return RestartAsked(f"{name} exited with {AGAIN}, to be started again")
    if status in (-signal.SIGKILL, 128 + signal.SIGKILL):
        return LostProcess(f"{name} was killed, perhaps for lack of memory")
    how = (
        f"exited with status {status}"
        if status > 0
        else f"died of signal {-status} ({signal.strsignal(-status)})"
    )
    if not lines:
        return ProgramFailed(f"{name} {how}, and printed nothing")
    earlier = ["Its last lines:", *(f"  {line}" for line in lines)] if lines[1:] else []
    return ProgramFailed("\n".join([f"{name} {how}: {lines[-1].strip()}", *earlier]))
