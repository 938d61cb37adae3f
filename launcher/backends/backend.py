"""What a backend is and what it is given. Each is quick to import, since `status` needs them all."""

from __future__ import annotations

import shlex
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from sarto.configs.errors import SartoError
from sarto.jobs.runtime.job import Job
from sarto.launcher.submit.code_snapshot import CodeSnapshot

if TYPE_CHECKING:
    from sarto.configs.schema.site import Site
    from sarto.launcher.planning.grouping import PlannedJob

Shared = Mapping[str, Job]
"""The live job of each entry that an earlier submission is making."""


@dataclass(frozen=True)
class Draft:
    """A planned job with its folder and environment."""

    planned: PlannedJob
    job: Job
    run_name: str
    site: Site
    code: CodeSnapshot

    @property
    def python(self) -> str:
        """As a shell command."""
        interpreter = self.site.python or ("python" if self.site.container else sys.executable)
        return shlex.join([*self.site.container, interpreter])

    def preamble(self, **variables: str) -> list[str]:
        """The shell lines that come before its tasks. Only the site's `setup` is not quoted."""
        threads = str(self.planned.shape.cpus_per_task)
        defaults = {"HF_HUB_OFFLINE": "1", "OMP_NUM_THREADS": threads, "RAYON_NUM_THREADS": threads}
        asked = self.site.env.get("HF_HUB_OFFLINE")
        return [
            *(
                f"{{ :; {line}\n}} || {{ echo 'Line {number} of the site setup failed.' >&2; exit 1; }}"
                for number, line in enumerate(self.site.setup, 1)
            ),
            # A user's program is not kept from the hub unless its user asks for that.
            "export SARTO_HUB_OFFLINE=" + (shlex.quote(asked) if asked else '"${HF_HUB_OFFLINE:-0}"'),
            *(f"export {k}={shlex.quote(v)}" for k, v in (defaults | self.site.env | variables).items()),
            f'export PYTHONPATH={shlex.quote(str(self.code.folder))}"${{PYTHONPATH:+:$PYTHONPATH}}"',
            # Away from the user's folder, whose files Python would import before the installed ones.
            f"cd {shlex.quote(str(self.job.folder))} || exit 1",
        ]

    def create(self) -> None:
        self.job.create(self.planned.orders(self.site))
        self.job.note_submission(code=self.code.folder.name)


@dataclass(frozen=True)
class Activity:
    """Whether a job lives, in terms that every backend shares."""

    live: bool = False
    waiting: str | None = None
    """Why a live job is not running."""
    state: str | None = None
    """The scheduler's word for it, where there is one that still knows the job."""
    start: int | None = None
    ids: tuple[str, ...] = ()
    """The scheduler's jobs for it that have not ended."""
    self_sufficient: bool = True
    """False where it cannot finish its stages without a job that comes after it."""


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
