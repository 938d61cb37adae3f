import sys

import pytest

from sarto.slurm.commands import SlurmDown, SlurmError, SlurmMissing, TooManyJobs, failure_of, run_slurm


def test_a_missing_command_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SlurmMissing, match="`squeue` is not on PATH"):
        run_slurm(["squeue"])


def test_a_command_that_hangs_is_ended():
    with pytest.raises(SlurmDown, match=r"within 0\.1 s"):
        run_slurm(["sleep", "600"], timeout=0.1)


def test_another_failure_keeps_slurms_words():
    with pytest.raises(SlurmError, match="Invalid partition") as raised:
        run_slurm(["sh", "-c", "echo Invalid partition >&2; exit 1"])
    assert (raised.type, raised.value.detail) == (SlurmError, "Invalid partition")


def test_output_keeps_carriage_returns_and_survives_invalid_bytes():
    assert run_slurm([sys.executable, "-c", r"import os; os.write(1, b'a\r\n\xff')"]) == "a\r\n\ufffd"


def test_a_users_preferences_do_not_reach_a_query(monkeypatch):
    monkeypatch.setenv("SQUEUE_USERS", "me")
    monkeypatch.setenv("SLURM_TIME_FORMAT", "relative")
    assert run_slurm(["sh", "-c", 'echo "$SQUEUE_USERS,$SLURM_TIME_FORMAT"']) == ",%s\n"


@pytest.mark.parametrize(
    ("limit", "kind"),
    [
        ("AssocGrpSubmitJobsLimit", TooManyJobs),
        ("QOSGrpSubmitJobsLimit", TooManyJobs),
        ("QOSMaxSubmitJobPerUserLimit", TooManyJobs),
        ("QOSMaxWallDurationPerJobLimit", SlurmError),
    ],
)
def test_each_limit_on_submitted_jobs_is_told_from_other_limits(limit, kind):
    policy = "Job violates accounting/QOS policy (job submit limit, user's size and/or time limits)"
    assert type(failure_of("sbatch", f"sbatch: error: {limit}\nsbatch: error: {policy}")) is kind
