"""Each release, installed from git history beside the working tree, and a user of either."""

import json
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.sandbox_fixtures import SARTO
from tests.user import ROOT, User

# A commit id here puts that release through every test in this folder.
RELEASES = [
    "3385f054176d261086e64446bc0b49089b750482",  # 0.1.0
]

PROBE = Path(__file__).with_name("probe.py")
# pytest's own limit cannot end a command that another thread waits for.
_TIME_LIMIT = ("timeout", "--foreground", "30m")


@dataclass(frozen=True)
class Installation:
    python: Path
    sarto: tuple[str, ...]
    source: Path


TODAY = Installation(Path(sys.executable), SARTO, ROOT)


def install(commit, folder):
    """Into a new environment that borrows this one's libraries, but never reads its editable install."""
    archive = subprocess.run(["git", "-C", ROOT, "archive", commit], capture_output=True)
    if archive.returncode:
        pytest.fail(
            f"The release at commit {commit} cannot be read from git: {archive.stderr.decode().strip()}\n"
            "These tests need the whole history. In a shallow clone, run `git fetch --unshallow`.",
            pytrace=False,
        )
    source, venv = folder / "source", folder / "venv"
    source.mkdir()
    subprocess.run(["tar", "-x", "-C", source], input=archive.stdout, check=True)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    # Python reads the .pth files of its own site-packages, and not those of a folder that one of them names.
    libraries = "\n".join(entry for entry in sys.path if entry.endswith("-packages"))
    # Except for MLflow, which no release's job needs, and which DeepSpeed would take seconds to import.
    libraries += "\nimport sys; sys.modules['mlflow'] = None"
    (next(venv.glob("lib/*/site-packages")) / "libraries.pth").write_text(libraries)
    python = venv / "bin/python"
    offline = ["--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir"]
    subprocess.run(
        [python, "-I", "-m", "pip", "install", "-q", "--ignore-installed", *offline, source], check=True
    )
    return Installation(python, (str(venv / "bin/sarto"),), source)


class UserOf(User):
    """A user of one installation, with no network, no GPU and no settings of their own."""

    def __init__(self, installation, folder, cluster=None, workspace="runs"):
        super().__init__(folder, cluster, workspace)
        self.installation = installation
        self.env.pop("PYTHONPATH", None)
        self.env |= {
            "CUDA_VISIBLE_DEVICES": "",
            "HF_HUB_OFFLINE": "1",
            "HF_HUB_CACHE": str(folder / "hub"),
            "XDG_CONFIG_HOME": str(folder / "config"),
        }

    def sarto(self, *arguments, status=0):
        return self.shell(*_TIME_LIMIT, *self.installation.sarto, *arguments, status=status)

    @contextmanager
    def running(self, *arguments, variables=()):
        """A command in the background. If it is still running afterwards, it is ended."""
        with self.start(*_TIME_LIMIT, "env", *variables, *self.installation.sarto, *arguments) as process:
            try:
                yield process
            finally:
                if process.poll() is None:
                    process.terminate()
                    process.communicate()

    def plan(self, run):
        """The stages in a run's plan.json, by name."""
        stages = json.loads((self.workspace / run / "plan.json").read_text())["stages"]
        return {stage["name"]: stage for stage in stages}

    def jobs(self):
        return {folder.name for folder in self.workspace.glob("_store/jobs/*")}

    def probe(self, function, *arguments):
        """What a function of probe.py returns in this installation."""
        command = (self.installation.python, "-P", PROBE, function, json.dumps(arguments, default=str))
        return json.loads(self.shell(*command).stdout)

    def outputs(self, commands, status=0):
        """What each command prints, by its line. They share a process, so torch is imported once."""
        results = dict(zip(commands, self.probe("commands", *commands), strict=True))
        for command, result in results.items():
            assert result["status"] == status, f"sarto {command} gave {result}"
        return {command: result["stdout"] for command, result in results.items()}

    def dashboard(self, addresses=None):
        """Each page at `addresses`, or every page that the dashboard links to."""
        # Outside the sandbox, Slurm's commands would look for a controller on the network.
        variables = [] if self.cluster else [f"PATH={self.folder}"]
        with self.running("dashboard", variables=variables) as server:
            address = server.stdout.readline().strip()
            assert address, server.stderr.read()
            return self.probe("pages", address, addresses)


def assert_jobs_ran(installation, workspace):
    """Jobs run a copy of the code in the store, and this shows whose."""
    [copy] = workspace.glob("_store/code/*/sarto")
    files = list(copy.glob("*/**/*.py"))
    assert files
    for file in files:
        assert file.read_bytes() == (installation.source / file.relative_to(copy)).read_bytes()
