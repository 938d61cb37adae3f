"""`sarto sandbox`: a real Slurm cluster on this machine."""

import os
import signal
from typing import Annotated

import typer

from sarto.launcher.terminal import say

app = typer.Typer(
    no_args_is_help=True, rich_markup_mode=None, help="A two-node Slurm cluster on this machine. Needs root."
)

NameOption = Annotated[
    str, typer.Option("--name", envvar="SARTO_SANDBOX", help="Which sandbox. Several can run at once.")
]


@app.command()
def install(
    slurm: Annotated[
        str | None,
        typer.Option(metavar="RELEASE", help="Also fetch the Slurm of this Debian release, such as trixie."),
    ] = None,
) -> None:
    """Install Slurm, munge and MariaDB from Debian's packages, starting no service."""
    from sarto.slurm.sandbox import builds, packages

    installed = packages.install()
    say(
        f"Installed {', '.join(installed)}." if installed else "The sandbox's packages are already installed."
    )
    if slurm is not None:
        root = builds.install_release(slurm)
        say(f"Debian {slurm}'s Slurm is in {root}. Use it with: sarto sandbox up --slurm {slurm}")


@app.command()
def up(
    name: NameOption = "default",
    accounting: Annotated[bool, typer.Option(help="Keep a record of finished jobs, for sacct.")] = True,
    slurm: Annotated[
        str | None,
        typer.Option(
            metavar="RELEASE|DIR",
            envvar="SARTO_SANDBOX_SLURM",
            help="Take Slurm from an installed Debian release, a Debian root or a prefix.",
        ),
    ] = None,
    cgroups: Annotated[bool, typer.Option(help="Enforce memory limits. Needs cgroup v1.")] = False,
) -> None:
    """Start a sandbox, and print the path of its site file."""
    from sarto.slurm.sandbox.cluster import Sandbox

    sandbox = Sandbox(name)
    sandbox.up(accounting=accounting, slurm=slurm, cgroups=cgroups)
    option = "" if name == "default" else f" --name {name}"
    say(f"The sandbox is up. Try: sarto sandbox exec{option} sinfo")
    print(sandbox.site)


@app.command("exec", context_settings={"allow_interspersed_args": False})
def execute(
    command: Annotated[list[str], typer.Argument(metavar="COMMAND...", help="A program and its arguments.")],
    name: NameOption = "default",
    user: Annotated[str | None, typer.Option(help="Run as this user of the machine.")] = None,
    host: Annotated[str, typer.Option(help="head, node1 or node2.")] = "head",
) -> None:
    """Run a command on the sandbox, in this folder and environment. SARTO_SITE defaults to its site."""
    from sarto.slurm.sandbox.cluster import Sandbox

    sandbox = Sandbox(name)
    line = sandbox.command(command, host=host, user=user)
    # Python ignores these, and the command would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execve(line[0], line, {"SARTO_SITE": str(sandbox.site), **os.environ})


@app.command()
def down(name: NameOption = "default") -> None:
    """End a sandbox's jobs and daemons, and remove its network and its own folder."""
    from sarto.slurm.sandbox.cluster import Sandbox

    say(f"Removed the sandbox '{name}'." if Sandbox(name).down() else f"There is no sandbox '{name}'.")
