"""`sarto compare`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from sarto.configs.errors import InputError
from sarto.launcher.cli.commands.options import DEFAULT_WORKSPACE, JsonOption, WorkspaceOption
from sarto.launcher.terminal import say
from sarto.launcher.workspace.runs import Workspace


def compare(
    runs: Annotated[
        list[str], typer.Argument(metavar="RUN...", help="Names or folders. The first is the reference.")
    ],
    as_json: JsonOption = False,
    html: Annotated[
        Path | None, typer.Option("--html", metavar="FILE", help="Also write a page, with the loss curves.")
    ] = None,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Put runs or variants side by side.

    It shows the settings that differ, scores with paired intervals, held-out losses and hours.
    """
    from sarto.configs.atomic import write_atomically
    from sarto.launcher.compare import comparison, tables
    from sarto.launcher.report.gather import FORMAT
    from sarto.launcher.report.page import render
    from sarto.launcher.report.printing import print_blocks

    named = map(Workspace(workspace).find_run, runs)
    found = list(dict.fromkeys(one for run in named for one in (run.variants() if run.vary else [run])))
    if len(found) < 2:
        raise InputError(
            "There is nothing to compare. Name two or more runs, or one whose recipe has `vary`."
        )
    if html and (html.is_dir() or not html.parent.is_dir()):
        raise InputError(f"--html: {html} cannot be written. Name a file in a folder that exists.")
    compared = comparison.compare(found)
    if as_json:
        print(json.dumps({"format": FORMAT, **compared}, indent=1))
    else:
        print_blocks(tables.brief(compared))
    if html:
        write_atomically(html, render(", ".join(runs), tables.comparison_parts(compared)))
        say(f"Page: {html}")
