"""Real Slurm for the tests."""

import os
import uuid
from contextlib import contextmanager

import pytest

from sarto.slurm.sandbox.cluster import Sandbox
from sarto.slurm.sandbox.packages import missing_packages

SECOND_USER = "nobody"


def require_sandbox():
    """Skip where no sandbox can run, except in CI, where a skip would hide that nothing was tested."""
    if os.geteuid() != 0:
        reason = "the sandbox cluster needs root"
    elif missing := missing_packages():
        reason = f"the sandbox cluster needs {', '.join(missing)}: run `sarto sandbox install`"
    else:
        return
    (pytest.fail if os.environ.get("CI", "").lower() in ("true", "1") else pytest.skip)(reason)


def unique_name():
    return f"test-{os.getpid()}-{uuid.uuid4().hex[:6]}"


@contextmanager
def running_sandbox(**options):
    """A cluster of one's own, with the options of `Sandbox.up`."""
    require_sandbox()
    sandbox = Sandbox(unique_name())
    sandbox.up(**options)
    try:
        yield sandbox
    finally:
        sandbox.down()


@pytest.fixture(scope="session")
def cluster():
    """The cluster that tests share. Each leaves it with both nodes up, no limits and no jobs."""
    with running_sandbox() as sandbox:
        yield sandbox


@pytest.fixture(scope="session")
def cluster_without_accounting():
    with running_sandbox(accounting=False) as sandbox:
        yield sandbox
