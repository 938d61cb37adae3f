"""One fork server for a local run's jobs, so that each library is imported once and not by each of them."""

import os
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from sarto.jobs.ray_cluster.environment import folder_on_the_node
from sarto.jobs.runtime import fork_server
from sarto.jobs.runtime.fork_client import SERVER_VARIABLE, python_command
from sarto.jobs.stages.kinds import KINDS
from sarto.launcher.backends.backend import Draft

_IN_EVERY_TASK = ("submitit.core.submission", "sarto.jobs.runtime.runner", "sarto.jobs.stages.kinds")
# What pretraining would set before its imports. A job gets its own threads when it is forked.
_VARIABLES = {"CUDA_VISIBLE_DEVICES": "", "DS_ACCELERATOR": "cpu", "OMP_NUM_THREADS": "1"}
_HUGE_PAGES = 'export THP_MEM_ALLOC_ENABLE="${THP_MEM_ALLOC_ENABLE:-1}"'


def imports_of(draft: Draft) -> list[str]:
    """What a job's tasks are forked with. Nothing, where they have to start afresh."""
    if draft.is_wrapped or draft.site.setup:  # These can change which libraries are found.
        return []
    if not fork_server.may_fork(draft.planned.shape.gpus_per_node, os.environ | draft.site.env):
        return []
    needed = [KINDS[stage.kind].imports_for(stage) for stage in draft.planned.stages]
    return list(dict.fromkeys(sum(needed, _IN_EVERY_TASK))) if all(needed) else []


def python_for(draft: Draft, server: Path | None) -> str:
    """As a shell command."""
    if not (server and (imports := imports_of(draft))):
        return draft.python
    client = draft.code.folder / "sarto/jobs/runtime/fork_client.py"
    return shlex.join(["env", f"{SERVER_VARIABLE}={server}", *python_command(imports, client)])


@contextmanager
def fork_server_for(drafts: Sequence[Draft]) -> Iterator[Path | None]:
    """Gives its socket. While one job runs, it imports what the later ones need."""
    if not (forked := [draft for draft in drafts if imports_of(draft)]):
        yield None
        return
    modules = dict.fromkeys(module for draft in forked for module in imports_of(draft))
    with tempfile.TemporaryDirectory(prefix="sarto-fork-", dir=folder_on_the_node()) as folder:
        with fork_server.listen(address := Path(folder, "socket")) as listener:
            command = [sys.executable, "-uP", "-m", fork_server.__name__, str(listener.fileno()), *modules]
            # Ctrl-C and a TERM to the group are for the jobs, which then still need the server to end.
            lines = ["trap '' INT TERM", *forked[0].preamble(**_VARIABLES), _HUGE_PAGES]
            # In a file, since anybody can read a command line, and the site's `env` may hold secrets.
            (script := Path(folder, "server.sh")).write_text(
                "\n".join([*lines, f"exec {shlex.join(command)}"])
            )
            server = subprocess.Popen(
                ["bash", str(script)],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=[listener.fileno()],
            )
        with server:
            try:
                yield address
            finally:
                server.kill()
