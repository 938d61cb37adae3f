"""Submitting jobs through Submitit, and releasing and cancelling them."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from submitit.core.utils import JobPaths
from submitit.slurm.slurm import SlurmExecutor, SlurmJob

from sarto.slurm.commands import SlurmError, run_slurm

SCRIPT = "job.sbatch"

_ABOUT_THE_CLUSTER = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_CLUSTERS", "SLURM_JWT")
_ABOUT_THE_OUTER_JOB = (
    *("SLURM_", "SLURMD_", "SRUN_", "PMI_", "PMIX_", "SUBMITIT_", "MASTER_"),
    *("RANK", "LOCAL_RANK", "WORLD_SIZE", "CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL", "TMPDIR"),
)
# sbatch lets these variables win over a script's own options.
_OPTION_VARIABLES = {"time": "SBATCH_TIMELIMIT", "mem": "SBATCH_MEM_PER_NODE", "array": "SBATCH_ARRAY_INX"}


class TooManyJobs(SlurmError):
    """A limit on submitted jobs was reached."""


def sbatch_environment(options: Mapping[str, object], environment: Mapping[str, str]) -> dict[str, str]:
    """The user's environment, less what describes a job that we are in and what would override `options`."""
    dropped = {_OPTION_VARIABLES.get(name, f"SBATCH_{name.upper().replace('-', '_')}") for name in options}
    dropped |= {"SBATCH_OUTPUT", "SBATCH_ERROR", "SBATCH_WAIT", "SBATCH_REQUEUE", "SBATCH_NO_REQUEUE"}
    if "SLURM_JOB_ID" in environment:
        dropped |= {name for name in environment if name.startswith(_ABOUT_THE_OUTER_JOB)}
    return {
        name: value
        for name, value in environment.items()
        if name in _ABOUT_THE_CLUSTER or name not in dropped
    }


def validate(script: str, options: Mapping[str, object]) -> None:
    """Ask Slurm whether it would take the job. Nothing is queued."""
    _sbatch(["--test-only"], options, stdin=script)


def submit(
    folder: Path,
    script: str,
    options: Mapping[str, object],
    function: Callable[[], None],
    dependency: str | None = None,
) -> str:
    """Queue a job on hold, with `function` as each of its tasks, and return its id."""
    (folder / SCRIPT).write_text(script)
    executor = _Executor(folder, options, ["--hold", *([f"--dependency={dependency}"] if dependency else [])])
    try:
        job = executor.submit(function)
        if array := options.get("array"):
            # Submitit submits its own arrays through a plain executor, without our script.
            for index in range(int(str(array).split("-")[1]) + 1):
                JobPaths(folder, f"{job.job_id}_{index}").submitted_pickle.symlink_to(
                    job.paths.submitted_pickle.name
                )
    except BaseException:
        if executor.job_id:
            cancel([executor.job_id])
        raise
    return job.job_id


def release(ids: Sequence[str]) -> None:
    if ids:
        run_slurm(["scontrol", "release", ",".join(ids)])


def cancel(ids: Sequence[str]) -> None:
    """The last first, so that none starts because the one before it has gone."""
    if ids:
        run_slurm(["scancel", "--quiet", *reversed(ids)])


def cancel_held(name: str) -> None:
    """For a submission that got no answer: the job may exist all the same, under an id that we never saw."""
    with suppress(SlurmError):
        rows = run_slurm(["squeue", "--me", "--noheader", f"--name={name}", "--format=%F|%r"]).split()
        cancel([row.partition("|")[0] for row in rows if row.endswith("|JobHeldUser")])


def _sbatch(arguments: Sequence[str], options: Mapping[str, object], stdin: str = "") -> str:
    try:
        environment = sbatch_environment(options, os.environ)
        return run_slurm(["sbatch", *arguments], stdin=stdin, env=environment, timeout=120)
    except SlurmError as error:
        if "MaxSubmit" in error.detail:
            raise TooManyJobs(str(error), error.detail) from None
        raise


class _Executor(SlurmExecutor):
    """Submitit's executor with our script. Its own has no place for a verdict, and hides the exit status."""

    def __init__(self, folder: Path, options: Mapping[str, object], arguments: Sequence[str]) -> None:
        super().__init__(folder)
        self._options = options
        self._arguments = arguments
        self.job_id: str | None = None

    def _submit_command(self, command: str) -> SlurmJob[Any]:
        answer = _sbatch(["--parsable", *self._arguments, str(self.folder / SCRIPT)], self._options)
        self.job_id = answer.split()[-1].partition(";")[0]
        return SlurmJob(self.folder, self.job_id)
