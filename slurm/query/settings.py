"""How the site has set Slurm up."""

import re

from sarto.slurm.commands import run_slurm


def controller_settings() -> dict[str, str]:
    """Such as `PrivateData`, `JobRequeue` and `AccountingStorageType`."""
    return parse_settings(run_slurm(["scontrol", "show", "config"]))


def accounting_settings() -> dict[str, str]:
    """The database's own, which has a `PrivateData` too."""
    return parse_settings(run_slurm(["sacctmgr", "show", "config"]))


def parse_settings(text: str) -> dict[str, str]:
    """Of two values for one name the later counts: `sacctmgr` lists the controller's before its own."""
    return {name: value.strip() for name, value in re.findall(r"^(\w+) *=(.*)$", text, re.MULTILINE)}
