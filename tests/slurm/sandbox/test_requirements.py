import os

import pytest

from sarto.configs.errors import InputError, SartoError
from sarto.slurm.sandbox import packages
from sarto.slurm.sandbox.cluster import Sandbox
from tests.sandbox_fixtures import require_sandbox


@pytest.mark.parametrize("name", ["", "..", "a/b", "a b", "$(id)", "a.head", "a\n", "x" * 33])
def test_a_name_that_is_not_plain_is_refused(name):
    with pytest.raises(InputError, match="cannot name a sandbox"):
        Sandbox(name)


def test_without_root_commands_say_so_and_tests_skip_except_in_ci(monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    with pytest.raises(InputError, match="sudo"):
        Sandbox("unprivileged").up()
    for ci, outcome in (("", pytest.skip.Exception), ("true", pytest.fail.Exception)):
        monkeypatch.setenv("CI", ci)
        with pytest.raises(BaseException, match="needs root") as raised:
            require_sandbox()
        assert raised.type is outcome


@pytest.fixture
def system(tmp_path, monkeypatch):
    """A machine that lacks only slurmd. Its apt notes its arguments, and whether services could start."""
    for name in {*packages.PACKAGES, "apt-get", "update-rc.d"} - {"slurmd"}:
        script = f'#!/bin/sh\n{tmp_path}/policy 2>/dev/null\necho "$? {name} $*" >> {tmp_path}/calls\n'
        (tmp_path / name).write_text(script + f"! [ -e {tmp_path}/broken ]\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setattr(packages, "SYSTEM_PATH", str(tmp_path))
    monkeypatch.setattr(packages, "_POLICY", tmp_path / "policy")
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    return tmp_path


def test_install_adds_only_what_is_missing_and_lets_no_service_start(system):
    assert packages.install() == ["slurmd"]
    _update, install, disable = (system / "calls").read_text().splitlines()
    assert install.startswith("101 apt-get")
    assert install.endswith("--no-remove slurmd")
    assert disable.endswith("update-rc.d slurmd disable")
    assert not (system / "policy").exists()


def test_a_failed_install_puts_the_machines_own_policy_back(system):
    (system / "policy").write_text("the machine's own")
    (system / "broken").touch()
    with pytest.raises(SartoError, match="apt-get update"):
        packages.install()
    assert (system / "policy").read_text() == "the machine's own"
