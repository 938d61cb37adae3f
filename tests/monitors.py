"""Monitors that watch a stage, or disturb it."""

from sarto.jobs.runtime.monitor import Monitor


class HeardByStatus(Monitor):
    """Fails a stage that works on before its first note: `status` would take that for silence."""

    unheard = 0

    def check(self):
        self.unheard += not self._progress
        assert self.unheard <= 2, "the stage is in a loop, and has noted no progress"
        super().check()


class Killed(BaseException):
    """Like SIGKILL, it gives the stage no chance to save."""


class Fault(Monitor):
    def __init__(self, kind, at_check):
        super().__init__()
        self.kind, self.left = kind, at_check

    def check(self):
        self.left -= 1
        if self.left == 0:
            raise self.kind


class StopsAfter(Monitor):
    def __init__(self, saves):
        super().__init__()
        self.left = saves

    def saved(self):
        self.left -= 1

    @property
    def stopping(self):
        return self.left <= 0
