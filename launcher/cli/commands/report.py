"""`sarto report`."""

from sarto.launcher.cli.commands.options import DEFAULT_WORKSPACE, JsonOption, RunArgument, WorkspaceOption


def report(
    run: RunArgument, as_json: JsonOption = False, workspace: WorkspaceOption = DEFAULT_WORKSPACE
) -> None:
    """Print a run's result tables, and write its report.

    An unfinished run's report has the stages that have finished.
    """
    import json

    from sarto.configs.errors import SartoError
    from sarto.configs.records import find_record
    from sarto.jobs.store.run import RESULTS
    from sarto.launcher.report.gather import FORMAT, gather
    from sarto.launcher.report.printing import print_results
    from sarto.launcher.report.write import PAGE, write_files
    from sarto.launcher.terminal import say
    from sarto.launcher.workspace.runs import Workspace

    found = Workspace(workspace).find_run(run)
    results, earlier = gather(found), find_record(found.folder / RESULTS, FORMAT)
    # Clusters purge old files, and the report may be all that is left of a run.
    keep = earlier if earlier and earlier["complete"] and not results["complete"] else None
    if as_json:
        print(json.dumps(keep or results, indent=1))
    else:
        print_results(keep or results)
    if keep:
        say(f"{results['missing'][0]} is no longer in the store, so the report of the whole run is kept.")
    else:
        try:
            write_files(found, results, found.folder)
        except OSError as error:
            raise SartoError(f"The report cannot be written into {found.folder}: {error.strerror}.") from None
    say(f"Report: {found.folder / PAGE}")
