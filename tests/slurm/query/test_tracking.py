import json
import sys

import pytest

from tests.sandbox_fixtures import submit, wait_for

pytestmark = pytest.mark.slurm

NAME = "sarto.run.a|b"


def ask(cluster, function, *ids):
    code = (
        f"import json; from sarto.slurm.query.tracking import {function} as ask; "
        f"print(json.dumps([[row.id, row.state, row.name, row.reason] for row in ask({ids})]))"
    )
    return sorted(json.loads(cluster.run([sys.executable, "-c", code]).stdout), key=lambda row: int(row[0]))


def test_the_controller_and_accounting_tell_of_our_jobs_under_the_ids_that_sbatch_gave(cluster):
    try:
        failed = submit(cluster, "exit 3", "-J", NAME)
        array = submit(cluster, "true", "-J", NAME, "--array=0-2", "--hold")
        wait_for(lambda: ask(cluster, "recall_jobs", failed) == [[failed, "FAILED", NAME, ""]])
        assert ask(cluster, "track_jobs", failed, array, "999999") == [
            [failed, "FAILED", NAME, "NonZeroExitCode"],
            [array, "PENDING", NAME, "JobHeldUser"],
        ]
        assert ask(cluster, "track_jobs", "999999") == []
    finally:
        cluster.cancel_jobs()
    wait_for(lambda: ask(cluster, "recall_jobs", array) == [[array, "CANCELLED", NAME, ""]])
