"""Running Slurm's commands, and the ways in which they fail."""

import os
import subprocess
from collections.abc import Sequence

from sarto.configs.errors import SartoError

TIMEOUT = 30.0


class SlurmError(SartoError):
    """A command of Slurm's failed. `detail` is what it wrote to standard error."""

    def __init__(self, message: str, detail: str = "") -> None:
        super().__init__(message)
        self.detail = detail


class SlurmMissing(SlurmError):
    """The command is not installed here, or is set up for no cluster."""


class SlurmDown(SlurmError):
    """No answer came. A request to change something may still have arrived."""


class AccountingOff(SlurmError):
    """The site keeps no record of finished jobs."""


class TooManyJobs(SlurmError):
    """A limit on submitted jobs was reached."""


_NO_CLUSTER = ("Could not establish a configuration source", "Unable to process configuration file")
_NO_CONTROLLER = ("Unable to contact slurm controller", "Socket timed out", "Zero Bytes were transmitted")
_NO_DATABASE = ("Problem talking to the database", "failed to open persistent connection")
_SUBMIT_LIMITS = ("MaxSubmit", "GrpSubmit")
_NO_ACCOUNTING = ("accounting storage is disabled", "not running a supported accounting_storage plugin")

# A user's own defaults for these commands would filter or reshape the answer.
_PREFERENCES = ("SQUEUE_", "SINFO_", "SACCT_", "SCANCEL_", "SCONTROL_")


def run_slurm(arguments: Sequence[str], *, timeout: float = TIMEOUT, stdin: str = "") -> str:
    """Run a command, with no shell, and return its output. Times in it are seconds since the epoch."""
    name = arguments[0]
    environment = {key: value for key, value in os.environ.items() if not key.startswith(_PREFERENCES)}
    # Without the last, a long list of array tasks is cut short.
    environment |= {"LC_ALL": "C", "SLURM_TIME_FORMAT": "%s", "SLURM_BITSTR_LEN": "0"}
    try:
        # Bytes, since text mode would turn a carriage return in a job's name into a line break.
        done = subprocess.run(
            arguments, input=os.fsencode(stdin), capture_output=True, timeout=timeout, env=environment
        )
    except FileNotFoundError:
        raise SlurmMissing(
            f"Slurm's `{name}` is not on PATH. Run this on a cluster's login node, or load Slurm's module."
        ) from None
    except subprocess.TimeoutExpired:
        raise SlurmDown(
            f"Slurm did not answer `{name}` within {timeout:g} s. It may be down or busy: try again later."
        ) from None
    if done.returncode:
        detail = (done.stderr or done.stdout).decode(errors="replace").strip()
        raise failure_of(name, detail or f"exit status {done.returncode}")
    return done.stdout.decode(errors="replace")


def failure_of(name: str, detail: str) -> SlurmError:
    def says(phrases: Sequence[str]) -> bool:
        return any(phrase in detail for phrase in phrases)

    if says(_NO_CLUSTER):
        return SlurmMissing(
            "Slurm is installed here but set up for no cluster. Run this on a login node, or set SLURM_CONF.",
            detail,
        )
    if says(_NO_ACCOUNTING):
        return AccountingOff("This cluster runs no accounting, so it has no record of finished jobs.", detail)
    if says(_NO_DATABASE):
        return SlurmDown("Slurm's accounting database does not answer. Try again later.", detail)
    if says(_NO_CONTROLLER):
        return SlurmDown("Slurm's controller does not answer. Try again later.", detail)
    return (TooManyJobs if says(_SUBMIT_LIMITS) else SlurmError)(f"`{name}` failed: {detail}", detail)
