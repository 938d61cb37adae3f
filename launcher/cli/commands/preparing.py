"""`sarto init`, `schema` and `doctor`: writing a recipe or a site, and trying it."""

import json
from pathlib import Path
from typing import Annotated, Literal

import typer

from sarto.configs.errors import InputError, suggest
from sarto.launcher.cli.commands.options import DEFAULT_WORKSPACE, SiteOption, WorkspaceOption
from sarto.launcher.terminal import say
from sarto.launcher.workspace.runs import Workspace


def init(
    preset: Annotated[
        str, typer.Argument(metavar="PRESET", help="demo, accurate, bureauberto, dravidian, or site.")
    ],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="By default PRESET.yaml; - for standard output.")
    ] = None,
) -> None:
    """Write a commented recipe or site to edit."""
    from sarto.configs.loading.load import presets
    from sarto.launcher.bf16_tip import offer_for_a_new_recipe
    from sarto.launcher.site.draft import draft_site

    if preset != "site" and preset not in presets():
        raise InputError(f"There is no preset '{preset}'. {suggest(preset, [*presets(), 'site'])}")
    text = draft_site() if preset == "site" else presets()[preset].read_text()
    output = output or Path(f"{preset}.yaml")
    if str(output) == "-":
        print(text, end="")
        return
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        with output.open("x") as file:
            file.write(text)
    except OSError as error:
        raise InputError(f"{output} was not written: {error.strerror}. Name another --output.") from None
    say(f"Wrote {output}. Edit it, then: sarto {'doctor --site' if preset == 'site' else 'run'} {output}")
    if preset != "site":
        offer_for_a_new_recipe()


def schema(kind: Annotated[Literal["recipe", "site"], typer.Argument(help="Which of the two.")]) -> None:
    """Print the JSON Schema of recipes or sites, for an editor."""
    from sarto.configs.schema.reference import json_schema

    print(json.dumps(json_schema(kind), indent=1))


def doctor(
    overrides: Annotated[
        list[str] | None, typer.Argument(metavar="[site.KEY=VALUE]...", help="Changes to the site.")
    ] = None,
    site: SiteOption = None,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Check that a site will work, with a small real job."""
    from sarto.configs.loading.load import SITE_PREFIX, load_site
    from sarto.launcher.site.doctor import examine

    if stray := [assignment for assignment in overrides or () if not assignment.startswith(SITE_PREFIX)]:
        raise InputError(f"{stray[0]!r} is not a change to the site. Write site.KEY=VALUE, or use --site.")
    examine(load_site(site, overrides or ()), Workspace(workspace))
