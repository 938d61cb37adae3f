"""`sarto report`."""

from sarto.launcher.commands.options import DEFAULT_WORKSPACE, JsonOption, RunArgument, WorkspaceOption


def report(
    run: RunArgument, as_json: JsonOption = False, workspace: WorkspaceOption = DEFAULT_WORKSPACE
) -> None:
    """Print a run's result tables, and write its report from the stages that have finished."""
    import json

    from sarto.configs.errors import SartoError
    from sarto.launcher.report.gather import gather
    from sarto.launcher.report.printing import print_results
    from sarto.launcher.report.write import PAGE, write_files
    from sarto.launcher.terminal import say
    from sarto.launcher.workspace import Workspace

    found = Workspace(workspace).find_run(run)
    results = gather(found)
    if as_json:
        print(json.dumps(results, indent=1))
    else:
        print_results(results)
    try:
        write_files(found, results, found.folder)
    except OSError as error:
        raise SartoError(f"The report cannot be written into {found.folder}: {error.strerror}.") from None
    say(f"Report: {found.folder / PAGE}")
