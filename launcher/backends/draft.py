"""A planned job with its folder and environment: all that a backend needs, and what `--dry-run` shows."""

import shlex
import sys
from dataclasses import dataclass
from typing import TYPE_CHECKING

from sarto.configs.schema.site import Site
from sarto.jobs.runtime.job import Job
from sarto.launcher.submit.code_snapshot import CodeSnapshot

if TYPE_CHECKING:
    from sarto.launcher.planning.grouping import PlannedJob


@dataclass(frozen=True)
class Draft:
    planned: "PlannedJob"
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
        return [
            *(
                f"{{ :; {line}\n}} || {{ echo 'Line {number} of the site setup failed.' >&2; exit 1; }}"
                for number, line in enumerate(self.site.setup, 1)
            ),
            *(f"export {k}={shlex.quote(v)}" for k, v in (defaults | self.site.env | variables).items()),
            f'export PYTHONPATH={shlex.quote(str(self.code.folder))}"${{PYTHONPATH:+:$PYTHONPATH}}"',
            # Away from the user's folder, whose files Python would import before the installed ones.
            f"cd {shlex.quote(str(self.job.folder))} || exit 1",
        ]

    def create(self) -> None:
        self.job.create(self.planned.orders(self.site))
        self.job.note_submission(code=self.code.folder.name)
