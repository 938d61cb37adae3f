"""What a backend is and what it is given. Each is quick to import, since `status` needs them all."""

from __future__ import annotations

import shlex
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from sarto.configs.atomic import write_atomically
from sarto.configs.errors import SartoError
from sarto.jobs.runtime.job import Job
from sarto.jobs.runtime.run_record import RunRecord
from sarto.launcher.submit.code_snapshot import CodeSnapshot

if TYPE_CHECKING:
    from sarto.configs.schema.site import Site
    from sarto.launcher.planning.grouping import PlannedJob

Shared = Mapping[str, Job]
"""The live job of each entry that an earlier submission is making."""

_PYTHON = "python.sh"
# What a job needs of its environment, by the start of each name, whatever its container's runtime drops.
_HANDED_OVER = ("SARTO_", "SUBMITIT_", "SLURM_", "SLURMD_", "CUDA_VISIBLE_", "ROCR_VISIBLE_", "HIP_VISIBLE_")


@dataclass(frozen=True)
class Draft:
    """A planned job with its folder and environment."""

    planned: PlannedJob
    job: Job
    run_name: str
    site: Site
    code: CodeSnapshot

    @property
    def run_record(self) -> RunRecord:
        return RunRecord(self.job.store.path.parent / self.run_name)

    @property
    def is_wrapped(self) -> bool:
        """Whether something of the site's stands between the job's script and Python."""
        return bool(self.site.container or self.site.python or self.site.srun)

    @property
    def python(self) -> str:
        """As a shell command."""
        return shlex.join(["bash", str(self.job.folder / _PYTHON)] if self.is_wrapped else [sys.executable])

    def preamble(self, **variables: str) -> list[str]:
        """The shell lines that come before its tasks. Only the site's `setup` is not quoted."""
        asked = self.site.env.get("HF_HUB_OFFLINE")
        return [
            *(
                f"{{ :; {line}\n}} || {{ echo 'Line {number} of the site setup failed.' >&2; exit 1; }}"
                for number, line in enumerate(self.site.setup, 1)
            ),
            # A user's program is not kept from the hub unless its user asks for that.
            "export SARTO_HUB_OFFLINE=" + (shlex.quote(asked) if asked else '"${HF_HUB_OFFLINE:-0}"'),
            *(f"export {k}={shlex.quote(v)}" for k, v in (self._variables() | variables).items()),
            f'export PYTHONPATH={shlex.quote(str(self.code.folder))}"${{PYTHONPATH:+:$PYTHONPATH}}"',
            # Away from the user's folder, whose files Python would import before the installed ones.
            f"cd {shlex.quote(str(self.job.folder))} || exit 1",
        ]

    def create(self) -> None:
        self.job.create(self.planned.orders(self.site, self.run_name))
        self.job.note_submission(code=self.code.folder.name)
        if self.is_wrapped:
            write_atomically(self.job.folder / _PYTHON, self._python_script())

    def _variables(self) -> dict[str, str]:
        threads = str(self.planned.shape.cpus_per_task)
        defaults = {"HF_HUB_OFFLINE": "1", "OMP_NUM_THREADS": threads, "RAYON_NUM_THREADS": threads}
        return defaults | self.site.env

    def _python_script(self) -> str:
        """Variables go through a private file: on a command line, every user of the node could read them."""
        site, folder = self.site, shlex.quote(str(self.job.folder))
        contained = site.container or "container-image" in site.srun
        entry = self.code.folder / "sarto/jobs/runtime/container_entry.py"
        command = [*site.container, site.python or ("python" if contained else sys.executable), str(entry)]
        names = " ".join(f'"${{!{prefix}@}}"' for prefix in _HANDED_OVER)
        own = shlex.join(f"{name}={value}" for name, value in self._variables().items())
        lines = [
            "#!/bin/bash",
            f"variables=$(mktemp {folder}/.variables.XXXXXX) || exit 1",
            f"printf '%s\\0' {own} > \"$variables\"",
            f'for name in {names}; do printf "%s=%s\\0" "$name" "${{!name}}"; done >> "$variables"',
            f'exec {shlex.join(command)} "$variables" {folder} "$@"',
        ]
        return "\n".join(lines) + "\n"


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


class NotYours(SartoError):
    def __init__(self, job: Job) -> None:
        super().__init__(
            f"The job for {job.orders.name} belongs to {owner_of(job.folder)}, and you may not cancel it. "
            "It goes on. Ask them to cancel it, or wait for its end."
        )


def owner_of(path: Path) -> str:
    try:
        return path.owner()
    except KeyError:
        return f"user {path.stat().st_uid}"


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
        """End jobs for good. Running tasks see the marker by themselves, and save."""
        for job in jobs:
            try:
                job.cancelled.touch()
            except PermissionError:
                raise NotYours(job) from None
            except OSError:
                continue  # A full disk must not keep anybody from cancelling.
