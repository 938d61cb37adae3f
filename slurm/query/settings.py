"""How the site has set Slurm up."""

import re

from sarto.slurm.commands import run_slurm


def read_settings(program: str) -> dict[str, str]:
    """The controller's from `scontrol`, or the database's from `sacctmgr`. Each has a `PrivateData`."""
    return parse_settings(run_slurm([program, "show", "config"]))


def parse_settings(text: str) -> dict[str, str]:
    """Of two values for one name the later counts: `sacctmgr` lists the controller's before its own."""
    return {name: value.strip() for name, value in re.findall(r"^(\w+) *=(.*)$", text, re.MULTILINE)}
