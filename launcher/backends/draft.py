"""A planned job with its folder and script: all that a backend needs, and what `--dry-run` shows."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count

from sarto.configs.schema.site import Site
from sarto.jobs.runtime.job import Job
from sarto.jobs.store.stage import digest_of
from sarto.launcher.planning.grouping import PlannedJob
from sarto.launcher.submit.code_snapshot import Snapshot
from sarto.slurm.submit.request import sbatch_options
from sarto.slurm.submit.script import Script


@dataclass(frozen=True)
class Draft:
    planned: PlannedJob
    job: Job
    script: Script
    options: dict[str, str | bool]

    @property
    def sbatch(self) -> str:
        return self.script.for_slurm(self.options)

    def create(self) -> None:
        self.job.create(self.planned.orders(self.script.site))
        self.job.note_submission(code=self.script.code.name)


def draft_jobs(planned: Sequence[PlannedJob], run_name: str, site: Site, snapshot: Snapshot) -> list[Draft]:
    drafts = []
    for job in planned:
        stem = job.stages[0].kind + ("-array-" if job.shape.workers else "-")
        stem += digest_of([stage.entry for stage in job.stages])[:8]
        folders = (snapshot.store.path / "jobs" / f"{stem}-{number}" for number in count(1))
        folder = next(folder for folder in folders if not folder.exists())
        script = Script(folder, snapshot.folder, "sarto.jobs.runtime.restart_policy", job.shape, site)
        options = sbatch_options(f"sarto.{run_name}.{job.name}", job.shape, job.resources, site)
        drafts.append(Draft(job, Job(folder), script, options))
    return drafts
