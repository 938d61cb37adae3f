"""What Ray starts in place of its `setup_worker.py`, to have the node's fork server make the worker."""

import argparse
import json
import os

from sarto.jobs.runtime.fork_client import run

if __name__ == "__main__":
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("--serialized-runtime-env-context", dest="context")
    parser.add_argument("--language")
    own, arguments = parser.parse_known_args()
    # Variables are all that Tune asks of a runtime environment.
    os.environ.update(json.loads(own.context or "{}").get("env_vars") or {})
    run(arguments, [], [0, 1, 2])
