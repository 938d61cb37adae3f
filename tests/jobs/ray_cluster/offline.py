"""Commands in a network of their own that has only loopback, so that nothing Ray tries can get out."""

import json
import os
import pickle
import subprocess
import sys
from contextlib import contextmanager

import pytest

from tests.user import ROOT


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


def as_a_task(code, given):
    """Runs code that has `given` and sets `result`."""
    script = (
        f"import json, pickle, sys\ngiven = pickle.load(sys.stdin.buffer)\n{code}\nprint(json.dumps(result))"
    )
    with offline_network() as offline:
        command = [*offline, sys.executable, "-c", script]
        return json.loads(subprocess.check_output(command, input=pickle.dumps(given), cwd=ROOT))
