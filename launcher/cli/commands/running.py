"""`sarto run`, `cancel` and `gc`: the commands that change a workspace."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sarto.configs.errors import InputError
from sarto.launcher.cli.commands.options import DEFAULT_WORKSPACE, RunArgument, SiteOption, WorkspaceOption
from sarto.launcher.terminal import err, one_line, out, say
from sarto.launcher.workspace.runs import Workspace

if TYPE_CHECKING:
    from sarto.configs.schema.recipe import Recipe
    from sarto.configs.schema.site import Site

DryRunOption = Annotated[bool, typer.Option("--dry-run", help="Show what would run, and submit nothing.")]
ShowScriptsOption = Annotated[
    bool, typer.Option("--show-scripts", help="Do a dry run that also prints the batch scripts.")
]


def run(
    recipe: Annotated[str, typer.Argument(metavar="RECIPE", help="A recipe file, or a preset's name.")],
    overrides: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[KEY=VALUE]...",
            help="Override settings, such as finetune.main.lr=3e-5 or site.partition=gpu.",
        ),
    ] = None,
    site: SiteOption = None,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    dry_run: DryRunOption = False,
    show_scripts: ShowScriptsOption = False,
    wait: Annotated[
        bool, typer.Option("--wait", help="Wait until the run has finished. Ctrl-C cancels it.")
    ] = False,
    redo: Annotated[
        list[str] | None,
        typer.Option("--redo", metavar="STAGE", help="Recompute this stage from the start."),
    ] = None,
) -> None:
    """Run a recipe, or continue it from where it stopped."""
    from sarto.configs.loading.load import load_recipe, load_site

    settings = load_recipe(recipe, overrides or ()), load_site(site, overrides or ())
    start(*settings, workspace, dry_run=dry_run, show_scripts=show_scripts, wait=wait, redo=redo or ())


def start(
    recipe: "Recipe",
    site: "Site",
    workspace: Path,
    *,
    dry_run: bool,
    wait: bool,
    redo: Sequence[str] = (),
    show_scripts: bool = False,
) -> None:
    """Launch a recipe, and tell the user of it."""
    from sarto.launcher.backends.backends import ids_of
    from sarto.launcher.monitor.status.snapshot import take_status
    from sarto.launcher.report.printing import print_results
    from sarto.launcher.submit.following import follow, read_results
    from sarto.launcher.submit.launch import intend, launch
    from sarto.launcher.tracking.sending import check_installed, sending_afterwards, trackers_of
    from sarto.launcher.variants.view import variants_view

    intent = intend(recipe, site, Workspace(workspace), redo)
    for tracker in trackers_of(site):
        try:
            check_installed(tracker)
        except InputError as error:
            say(f"warning: {error} The run does not need it.", "yellow")
    if dry_run or show_scripts:
        from sarto.launcher.submit.dry_run import print_scripts, show

        drafts = show(intent)
        if recipe.vary:
            out.print("", variants_view(recipe.vary))
        print_scripts(drafts, show_scripts)
        return
    if recipe.vary:
        err.print(variants_view(recipe.vary))
    launched = launch(intent)
    name = launched.run.name
    if shared := {job.orders.name for job in launched.shared.values()}:
        say(f"Already queued or running: {', '.join(sorted(shared))}.")
    if launched.run.history() and (note := take_status([launched.run])[0]["note"]):
        say(note, "yellow")
    if not launched.drafts and not shared:
        say(f"{name} is finished: nothing to submit.")
    elif launched.backend.detached:
        for draft in launched.drafts:
            say(f"Submitted {draft.planned.name} as job {', '.join(ids_of(draft.job))}")
        if not wait:
            say(
                f"You can log out. Follow it with `sarto status {name}`; results go to {launched.run.folder}."
            )
            if trackers_of(site):
                say(f"With the same site, `sarto track {name}` sends its metrics. Add --watch to follow it.")
            return
    with sending_afterwards(launched.run, site):
        if launched.drafts or shared:
            follow(launched)
        print_results(read_results(launched.run))
    say(f"Results and report: {launched.run.folder}")


def cancel(run: RunArgument, workspace: WorkspaceOption = DEFAULT_WORKSPACE) -> None:
    """Stop a run's jobs. They save first, and `sarto run` continues from there."""
    from sarto.launcher.submit.cancelling import cancel_run

    lines = cancel_run(Workspace(workspace).find_run(run))
    say("\n".join(lines) or "Nothing of this run is queued or running.")


def gc(
    yes: Annotated[bool, typer.Option("--yes", help="Delete them.")] = False,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """List the stored files that no run uses, or delete them."""
    from sarto.configs.units import format_bytes
    from sarto.launcher.workspace.garbage import find_garbage, space_freed
    from sarto.launcher.workspace.lock import locked

    place = Workspace(workspace)
    if not place.store.path.is_dir():
        raise InputError(f"{place.path} is not a workspace. Name one with --workspace.")
    with locked(place.store):
        sizes = space_freed(sorted(find_garbage(place)))
        for path, size in sizes.items():
            print(f"{format_bytes(size):>10}  {one_line(path.relative_to(place.path))}")
            if yes:
                place.store.discard(path) if path.is_dir() else path.unlink()
    total = format_bytes(sum(sizes.values()))
    if not sizes:
        say("Every stored file belongs to a run. To free space, first delete a run's folder or its history.")
    else:
        say(f"Deleted {total}." if yes else f"{total} in all. `sarto gc --yes` deletes it.")
