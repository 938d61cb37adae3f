"""Submitting through Submitit, which writes each job's script and calls sbatch. This makes up what it lacks.

- It shows no script before it submits one. So `script` calls its private writer, for `--test-only` too.
- It cannot release a job, and cancels one job a call. So `release` and `cancel` ask Slurm directly.
- It gives sbatch our environment, and its `clean_env` would also drop SLURM_CONF and SBATCH_ACCOUNT.
- It prints sbatch's error as well as raising it, and has no id then for a job that may exist all the same.
- It waits for sbatch without end, and leaves it running after an interrupt.
- It asks for five minutes and a wckey unless both are None, and cannot read an answer that is `--parsable`.
"""

import io
import os
import shlex
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stderr, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from sarto.slurm.commands import SlurmError, failure_of, run_slurm
from sarto.slurm.query.fields import query
from sarto.slurm.submit.request import Shape

SCRIPT = "job.sbatch"
SBATCH_SECONDS = 120

_ABOUT_THE_CLUSTER = {"SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_CLUSTERS", "SLURM_JWT"}
_ABOUT_THE_OUTER_JOB = (
    *("SLURM_", "SLURMD_", "SRUN_", "PMI_", "PMIX_", "SUBMITIT_", "MASTER_"),
    *("RANK", "LOCAL_RANK", "WORLD_SIZE", "CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL", "TMPDIR"),
)
# sbatch lets these variables win over a script's own options.
_OPTION_VARIABLES = {"time": "SBATCH_TIMELIMIT", "mem": "SBATCH_MEM_PER_NODE", "array": "SBATCH_ARRAY_INX"}


@dataclass(frozen=True)
class BatchJob:
    folder: Path
    shape: Shape
    options: Mapping[str, str | bool]
    python: str
    setup: list[str]
    teardown: list[str]
    """Its first line finds srun's exit status in `$?`, and its last has to exit with the job's."""
    srun: Sequence[str] = ()
    """The site's own arguments for srun."""

    def script(self) -> str:
        """As it will be submitted, but for the hold and the dependency."""
        from submitit.slurm.slurm import _make_sbatch_string

        command = f"{self.python} -u -m submitit.core._submit {shlex.quote(str(self.folder))}"
        parameters = self._parameters(self.options)
        return _make_sbatch_string(command, self.folder, map_count=self.shape.workers or None, **parameters)

    def validate(self) -> None:
        """Ask Slurm whether it would take the job. Nothing is queued."""
        with sbatch_environment(self.options):
            run_slurm(["sbatch", "--test-only"], stdin=self.script(), timeout=SBATCH_SECONDS)

    def submit(self, task: Callable[[], None], dependency: str | None) -> str:
        """Queue the job on hold, and return its id."""
        from submitit import SlurmExecutor
        from submitit.core.utils import FailedJobError

        executor = SlurmExecutor(self.folder, python=self.python)
        executor.update_parameters(dependency=dependency, **self._parameters({**self.options, "hold": True}))
        (watchdog := threading.Timer(SBATCH_SECONDS, self._kill_sbatch)).start()
        try:
            with sbatch_environment(self.options), redirect_stderr(io.StringIO()):
                job, *_ = executor.submit_array([task] * (self.shape.workers or 1))  # One makes no array.
            with suppress(FileExistsError):
                (self.folder / SCRIPT).symlink_to(job.paths.submission_file.name)
        except BaseException as error:
            self._kill_sbatch()
            with suppress(SlurmError):
                rows = query(
                    ["squeue", "--me", f"--name={self.options['job-name']}"], ("ArrayJobID", "Command")
                )
                cancel(job_id for job_id, script in rows if Path(script).parent == self.folder)
            if isinstance(error, FailedJobError):
                raise failure_of("sbatch", str(error) or "it gave no answer") from None
            raise
        finally:
            watchdog.cancel()
        return job.job_id.partition("_")[0]

    def _kill_sbatch(self) -> None:
        for child in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                if any(Path(word).parent == self.folder for word in child.cmdline()):
                    child.kill()

    def _parameters(self, options: Mapping[str, str | bool]) -> dict[str, Any]:
        log = self.folder / ("%A_%a_batch.out" if self.shape.workers else "%j_batch.out")
        # Under Submitit's spelling, they take the place of its defaults.
        spelt = {name.replace("-", "_"): value for name, value in options.items() if name != "parsable"}
        cpus = self.shape.cpus_per_task
        return {
            "time": None,
            "wckey": None,
            "stderr_to_stdout": True,
            "additional_parameters": spelt | {"output": log},
            # srun does not inherit this since Slurm 22.05. Under `MaxMemPerCPU` it is more than we asked
            # for, and a step gets memory only for the CPUs that it takes.
            "setup": [*self.setup, f'export SRUN_CPUS_PER_TASK="${{SLURM_CPUS_PER_TASK:-{cpus}}}"'],
            "srun_args": [
                "--export=ALL",
                "--kill-on-bad-exit=1",  # or the other ranks wait for a dead one
                "--wait=0",
                "--open-mode=append",
                *self.srun,
            ],
            "teardown": self.teardown,
        }


def release(ids: Iterable[str]) -> None:
    if listed := ",".join(ids):
        run_slurm(["scontrol", "release", listed])


def cancel(ids: Iterable[str]) -> None:
    """The last first, so that none starts because the one before it has gone."""
    if ordered := sorted(ids, key=int, reverse=True):
        run_slurm(["scancel", "--quiet", *ordered])


@contextmanager
def sbatch_environment(options: Iterable[str]) -> Iterator[None]:
    """Hide the variables that describe a job that we are in, and those that would override `options`."""
    names = {_OPTION_VARIABLES.get(name, f"SBATCH_{name.upper().replace('-', '_')}") for name in options}
    names |= {f"SBATCH_{name}" for name in ("OUTPUT", "ERROR", "OPEN_MODE", "WAIT", "REQUEUE", "NO_REQUEUE")}
    if "SLURM_JOB_ID" in os.environ:
        names |= {name for name in os.environ if name.startswith(_ABOUT_THE_OUTER_JOB)} - _ABOUT_THE_CLUSTER
    hidden = {name: os.environ.pop(name) for name in names & os.environ.keys()}
    try:
        yield
    finally:
        os.environ.update(hidden)
