"""`sarto status` on real Slurm."""

import pytest

from tests.sandbox_fixtures import wait_for
from tests.user import QUICK

pytestmark = pytest.mark.slurm


def test_status_advises_on_a_cancelled_middle_job_and_quotes_a_failed_setup(user):
    setup = f"site.setup=['until [ -e {user.folder}/gate ]; do sleep 0.2; done', 'ls /no-such-module']"
    user.sarto("run", user.write(QUICK), setup)
    user.shell("scancel", user.stage("ensemble/final")["job_id"])
    status = user.status()
    assert status["stages"][2]["state"] == "stopped"
    assert status["stages"][3]["state"] in ("blocked", "stopped"), "Slurm may have cancelled it already"
    assert "cannot finish: ensemble/final has no job (cancelled)" in status["advice"]

    (user.folder / "gate").touch()
    wait_for(lambda: not user.queue())
    assert (
        "Line 2 of the site setup failed: ls: cannot access '/no-such-module'" in user.sarto("status").stdout
    )
