"""A model as a folder that stands alone."""

import os
import shutil
from dataclasses import replace
from pathlib import Path

from sarto.configs.atomic import atomically
from sarto.configs.errors import InputError, SartoError
from sarto.configs.records import find_record
from sarto.jobs.models.card import CARD_FILE, model_card
from sarto.jobs.models.ensemble import member_folders
from sarto.jobs.models.folder import Member, model_at, read_model_info, write_model_info
from sarto.jobs.models.lineage import task_columns, task_notation
from sarto.jobs.store.manifest import MANIFEST


def export_model(model: Path, folder: Path) -> None:
    """`folder` appears whole or not at all."""
    read_model_info(model := model_at(model))
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} already exists and is not an empty folder. Name another.")
    target = folder.resolve()
    # Replacing an empty folder would strand a shell that is inside it, so that one is filled instead.
    whole = target.with_name(f".{target.name}.{os.getpid()}") if target.exists() else target
    try:
        with atomically(whole) as aside:
            _copy(model, aside)
        if whole != target:
            for entry in list(whole.iterdir()):
                shutil.move(entry, target / entry.name)
            whole.rmdir()
    except OSError as error:
        raise SartoError(f"{model} cannot be copied to {folder}: {error}.") from None


def _copy(model: Path, folder: Path) -> None:
    """Subfolders stay behind: the predictions hold the user's texts, and the record names their cluster."""
    model = model.resolve()
    _check_whole(model)
    folder.mkdir(parents=True)
    for file in sorted(model.iterdir()):
        if file.is_file() and file.name != MANIFEST and not file.name.startswith("."):
            shutil.copyfile(file, folder / file.name)
    info, members = read_model_info(model), []
    for number, (member, weight) in enumerate(member_folders(model), 1):
        members.append(Member(f"members/{number}", weight))
        _copy(member, folder / members[-1].path)
    details = {"columns": columns} if (columns := task_columns(model, str)) else {}
    details |= task_notation(model)
    write_model_info(folder, replace(info, members=tuple(members), details=info.details | details))
    # A copy of a copy keeps its card, since the store that the card was written from is out of reach.
    if not (folder / CARD_FILE).exists():
        (folder / CARD_FILE).write_text(model_card(model), encoding="utf-8")


def _check_whole(model: Path) -> None:
    """Scratch disks are purged file by file."""
    for name, size in (find_record(model / MANIFEST) or {}).get("files", {}).items():
        file = model / name
        if "/" not in name and not (file.is_file() and file.stat().st_size == size):
            raise InputError(f"{file} is missing or damaged. Run the model's recipe again to redo it.")
