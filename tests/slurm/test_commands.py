import os
import sys

import pytest

from sarto.slurm.commands import SlurmError, SlurmMissing, SlurmTimeout, run_slurm


def test_a_missing_command_is_named(tmp_path):
    with pytest.raises(SlurmMissing, match="`squeue` is not on PATH"):
        run_slurm(["squeue"], env={"PATH": str(tmp_path)})


def test_a_command_that_hangs_is_ended():
    with pytest.raises(SlurmTimeout, match=r"within 0\.1 s"):
        run_slurm(["sleep", "600"], timeout=0.1)


def test_another_failure_keeps_slurms_words():
    with pytest.raises(SlurmError, match="Invalid partition") as raised:
        run_slurm(["sh", "-c", "echo Invalid partition >&2; exit 1"])
    assert (raised.type, raised.value.detail) == (SlurmError, "Invalid partition")


def test_output_keeps_carriage_returns_and_survives_invalid_bytes():
    assert run_slurm([sys.executable, "-c", r"import os; os.write(1, b'a\r\n\xff')"]) == "a\r\n\ufffd"


def test_a_users_preferences_reach_a_job_but_not_a_query(tmp_path):
    for name in ("squeue", "sbatch"):
        (tmp_path / name).write_text('#!/bin/sh\necho "$SQUEUE_USERS,$SLURM_TIME_FORMAT"\n')
        (tmp_path / name).chmod(0o755)
    env = {"PATH": f"{tmp_path}:{os.defpath}", "SQUEUE_USERS": "me", "SLURM_TIME_FORMAT": "relative"}
    assert run_slurm(["squeue"], env=env) == ",%s\n"
    assert run_slurm(["sbatch"], env=env) == "me,relative\n"
