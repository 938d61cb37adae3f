"""Commands in a network of their own that has only loopback, so that nothing Ray tries can get out."""

import os
import subprocess
from contextlib import contextmanager

import pytest


@contextmanager
def offline_network():
    """Yields the words to put before a command."""
    as_root = os.geteuid() == 0
    unshare = ["unshare", "--net", *([] if as_root else ["--map-root-user"])]
    script = "PATH=$PATH:/usr/sbin:/sbin; ip link set lo up && echo up && exec cat"
    with subprocess.Popen(
        [*unshare, "sh", "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as owner:
        if owner.stdout.readline() != b"up\n":
            (pytest.fail if os.environ.get("CI") else pytest.skip)("cannot make a network namespace")
        user = [] if as_root else ["--user", "--preserve-credentials"]
        yield ["nsenter", f"--target={owner.pid}", "--net", *user]
