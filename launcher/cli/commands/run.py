"""`sarto run`."""

from typing import Annotated

import typer

from sarto.launcher.cli.commands.options import DEFAULT_WORKSPACE, SiteOption, WorkspaceOption


def run(
    recipe: Annotated[str, typer.Argument(metavar="RECIPE", help="A recipe file, or a preset's name.")],
    overrides: Annotated[
        list[str] | None,
        typer.Argument(metavar="[KEY=VALUE]...", help="Dotted settings; site.… for the site."),
    ] = None,
    site: SiteOption = None,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show the stages and scripts, and stop.")
    ] = False,
    wait: Annotated[
        bool, typer.Option("--wait", help="Stay until Slurm has finished. Ctrl-C cancels.")
    ] = False,
    redo: Annotated[
        list[str] | None,
        typer.Option("--redo", metavar="STAGE", help="Make this stage again from the start."),
    ] = None,
) -> None:
    """Run a recipe, or continue it from where it stopped."""
    from sarto.configs.loading.load import load_recipe, load_site
    from sarto.launcher.backends.backends import ids_of
    from sarto.launcher.monitor.status.snapshot import take_status
    from sarto.launcher.report.printing import print_results
    from sarto.launcher.submit.following import follow, read_results
    from sarto.launcher.submit.launch import intend, launch
    from sarto.launcher.terminal import say
    from sarto.launcher.workspace.runs import Workspace

    settings = load_recipe(recipe, overrides or ()), load_site(site, overrides or ())
    intent = intend(*settings, Workspace(workspace), redo or ())
    if dry_run:
        from sarto.launcher.submit.dry_run import show

        show(intent)
        return
    launched = launch(intent)
    name = launched.run.name
    if shared := {job.orders.name for job in launched.underway.jobs.values()}:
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
            return
    if launched.drafts or shared:
        follow(launched)
    print_results(read_results(launched.run))
    say(f"Results and report: {launched.run.folder}")
