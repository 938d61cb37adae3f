"""Telling a run's output that is not there yet from a mistyped path."""

from pathlib import Path


def explain_unfinished(path: Path) -> str | None:
    """A run's outputs are links into the store, and are broken until their stage finishes.

    `path` may be such a link, lie under one, or be a folder of them, as a fine-tuning group's is.
    """
    place = path.absolute()
    run = next((folder for folder in (place, *place.parents) if (folder / "plan.json").is_file()), None)
    if run is None:
        return None
    inside = list(place.iterdir()) if place.is_dir() else []
    if not any(map(_is_broken, (place, *place.parents))) and not (inside and all(map(_is_broken, inside))):
        return None
    return (
        f"{path} is not finished yet, or was deleted from the store. "
        f"`sarto status {run}` shows where its stage stands."
    )


def _is_broken(link: Path) -> bool:
    return link.is_symlink() and not link.exists()
