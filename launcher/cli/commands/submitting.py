"""`sarto submit`: one command as a run, with no recipe."""

import re
from itertools import pairwise
from pathlib import Path
from typing import Annotated

import typer

from sarto.launcher.cli.commands.options import DEFAULT_WORKSPACE, SiteOption, WorkspaceOption
from sarto.launcher.cli.commands.running import DryRunOption, ShowScriptsOption, start
from sarto.launcher.terminal import say


def submit(
    command: Annotated[
        list[str], typer.Argument(metavar="-- COMMAND...", help="The program and its arguments.")
    ],
    site: SiteOption = None,
    name: Annotated[str | None, typer.Option(help="The run's name. By default, the script's.")] = None,
    nodes: Annotated[int | None, typer.Option(min=1, help="By default, the site's for pretraining.")] = None,
    gpus_per_node: Annotated[int | None, typer.Option(min=0, help="Each gets one rank.")] = None,
    ranks_per_node: Annotated[int | None, typer.Option(min=1, help="Where there are no GPUs.")] = None,
    time: Annotated[str | None, typer.Option(help="The time limit of one job, such as 4h.")] = None,
    signal: Annotated[str, typer.Option(help="What the program gets when it must save and stop.")] = "TERM",
    metrics: Annotated[str | None, typer.Option(help="Where in {out} it writes metrics.")] = None,
    wait: Annotated[bool, typer.Option("--wait", help="Stay until it has finished. Ctrl-C cancels.")] = False,
    dry_run: DryRunOption = False,
    show_scripts: ShowScriptsOption = False,
    redo: Annotated[bool, typer.Option("--redo", help="Run it again from the start.")] = False,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Run a command on every rank of a job that requeues itself.

    The command can use {out}, {checkpoints} and {metrics}. The same line again continues it.
    """
    from sarto.configs.loading.load import load_recipe, load_site
    from sarto.launcher.backends.backends import backend_of

    name = name or _name_of(command)
    script = {"command": command, "resources": "pretrain", "signal": signal, "metrics": metrics}
    recipe = load_recipe({"name": name, "scripts": {name: script}})
    asked = {"nodes": nodes, "gpus_per_node": gpus_per_node, "ranks_per_node": ranks_per_node, "time": time}
    given = {key: value for key, value in asked.items() if value is not None}
    if gpus_per_node:  # The site's ranks are for nodes without GPUs.
        given.setdefault("ranks_per_node", "null")
    place = load_site(site, [f"site.resources.pretrain.{key}={value}" for key, value in given.items()])
    if nodes and backend_of(place).fit(place).resources["pretrain"].nodes != nodes:
        say(f"warning: this site has one node, and not {nodes}. `--site` names a cluster.", "yellow")
    again = [f"script/{name}"] * redo
    start(recipe, place, workspace, dry_run=dry_run, show_scripts=show_scripts, wait=wait, redo=again)
    if not (dry_run or show_scripts):
        say(f"Its files: {workspace / name / 'scripts' / name}\nIts log: sarto logs {name}")


def _name_of(command: list[str]) -> str:
    """`train`, for `python train.py` and for `python -m project.train`."""
    from sarto.jobs.stages.script.code.listing import PROGRAMS

    files = (
        word.rpartition(".")[2] if before == "-m" else Path(word).stem
        for before, word in pairwise(["", *command])
        if before == "-m" or Path(word).suffix.lower() in PROGRAMS
    )
    return re.sub(r"[^A-Za-z0-9_-]+", "-", next(files, Path(command[0]).name)).strip("-_")[:64] or "command"
