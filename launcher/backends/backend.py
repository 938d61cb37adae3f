"""What a backend is. Each module that defines one is quick to import, since `status` needs them all."""

from collections.abc import Callable, Mapping, Sequence

from sarto.configs.errors import SartoError
from sarto.configs.schema.site import Site
from sarto.jobs.runtime.job import Job
from sarto.launcher.backends.activity import Activity
from sarto.launcher.backends.draft import Draft

Shared = Mapping[str, Job]
"""The live job of each entry that an earlier submission is making."""


class NoRoom(SartoError):
    """The limit on submitted jobs was reached, and what had been submitted was taken back."""

    def __init__(self, room: int) -> None:
        super().__init__("You have as many jobs in the queue as Slurm allows. Run again when some end.")
        self.room = room


class Backend:
    """It defines `submit` and `query`, and requeues a job whenever `restart_policy` says `again`."""

    detached: bool
    """Whether jobs go on, and are requeued, after the command has ended. If not, they need `attend`."""

    def fit(self, site: Site) -> Site:
        """The site as it can be had here. Planning goes by this alone."""
        return site

    def script(self, draft: Draft) -> str | None:
        """What it would submit, for `--dry-run`."""
        return None

    def check(self, drafts: Sequence[Draft], shared: Shared) -> None:
        """Raise for all that can be known to fail, and change nothing."""

    def submit(self, drafts: Sequence[Draft], shared: Shared) -> None:
        """Create the jobs, each to run after those that make its inputs: all of them, or none."""
        raise NotImplementedError

    def attend(self, drafts: Sequence[Draft], shared: Shared, tick: Callable[[], object]) -> None:
        """Do this process's part of running the jobs, and call `tick` often meanwhile."""

    def query(self, jobs: Sequence[Job], recall: bool = False) -> dict[Job, Activity]:
        """`recall` also asks how forgotten jobs ended, which takes longer."""
        raise NotImplementedError

    def cancel(self, jobs: Sequence[Job]) -> None:
        """Hasten the end of jobs that are marked as cancelled. Running tasks see the marker by themselves."""
