"""`sarto gc`."""

from typing import Annotated

import typer

from sarto.launcher.cli.commands.options import DEFAULT_WORKSPACE, WorkspaceOption


def gc(
    yes: Annotated[bool, typer.Option("--yes", help="Delete it.")] = False,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """List what no run refers to, or delete it."""
    from sarto.configs.errors import InputError
    from sarto.configs.schema.values import format_bytes
    from sarto.launcher.terminal import one_line, say
    from sarto.launcher.workspace.garbage import find_garbage, size_on_disk
    from sarto.launcher.workspace.lock import locked
    from sarto.launcher.workspace.runs import Workspace

    place = Workspace(workspace)
    if not place.store.path.is_dir():
        raise InputError(f"{place.path} is not a workspace. Name one with --workspace.")
    with locked(place.store):
        sizes = {path: size_on_disk(path) for path in sorted(find_garbage(place))}
        for path, size in sizes.items():
            print(f"{format_bytes(size):>10}  {one_line(path.relative_to(place.path))}")
            if yes:
                place.store.discard(path) if path.is_dir() else path.unlink()
    total = format_bytes(sum(sizes.values()))
    if not sizes:
        say("All that is stored belongs to a run. To let one go, delete its folder, or one in its history.")
    else:
        say(f"Deleted {total}." if yes else f"{total} in all. `sarto gc --yes` deletes it.")
