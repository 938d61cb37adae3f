"""A model or an encoder as a folder that stands alone."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from sarto.configs.atomic import atomically
from sarto.configs.errors import InputError, SartoError
from sarto.configs.records import find_record
from sarto.jobs.encoders.files.weights import weight_files
from sarto.jobs.encoders.loading import read_config
from sarto.jobs.models.card import CARD_FILE, encoder_card, model_card
from sarto.jobs.models.encoder_lineage import LineageStep, lineage_of, write_lineage
from sarto.jobs.models.ensemble import member_folders
from sarto.jobs.models.folder import MODEL_FILE, Member, model_at, read_model_info, write_model_info
from sarto.jobs.models.input_rows import task_layout
from sarto.jobs.models.lineage import encoder_history, stages_up_to, task_columns, task_notation
from sarto.jobs.store.manifest import MANIFEST, entry_at

CopyFile = Callable[[Path, Path], object]

# The lineage has their figures. The list of scored words also quotes words that the encoder never took.
_STAGE_RECORDS = ("new_terms.csv", "new_terms.json", "pretrain.json", "trim.json", "scratch.json")


def export_model(model: Path, folder: Path) -> None:
    read_model_info(model := model_at(model))
    with new_folder(folder) as aside:
        copy_model(model, aside)


def export_encoder(encoder: Path, folder: Path) -> None:
    with new_folder(folder) as aside:
        copy_encoder(encoder, aside)


def is_encoder(folder: Path) -> bool:
    return (folder / "config.json").is_file() and not (folder / MODEL_FILE).exists()


@contextmanager
def new_folder(folder: Path) -> Iterator[Path]:
    """A path to make and fill. It appears as `folder` whole, or not at all."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} already exists and is not an empty folder. Name another.")
    target = folder.resolve()
    # Replacing an empty folder would strand a shell that is inside it, so that one is filled instead.
    whole = target.with_name(f".{target.name}.{os.getpid()}") if target.exists() else target
    try:
        with atomically(whole) as aside:
            yield aside
        if whole != target:
            for entry in list(whole.iterdir()):
                shutil.move(entry, target / entry.name)
            whole.rmdir()
    except OSError as error:
        raise SartoError(f"Nothing was exported to {folder}: {error}.") from None


def copy_model(model: Path, folder: Path, copy: CopyFile = shutil.copyfile) -> None:
    """Subfolders stay behind: the predictions hold the user's texts, and the record names their cluster."""
    model = model.resolve()
    copy_files(model, folder, copy)
    info, members = read_model_info(model), []
    for number, (member, weight) in enumerate(member_folders(model), 1):
        members.append(Member(f"members/{number}", weight))
        copy_model(member, folder / members[-1].path, copy)
    details = {"columns": columns} if (columns := task_columns(model, str)) else {}
    details |= task_notation(model) | ({"layout": layout} if (layout := task_layout(model)) else {})
    write_model_info(folder, replace(info, members=tuple(members), details=info.details | details))
    # A copy of a copy keeps its card, since the store that the card was written from is out of reach.
    if not (folder / CARD_FILE).exists():
        (folder / CARD_FILE).write_text(model_card(model), encoding="utf-8")
    if info.model == "transformer" and (steps := lineage_of(encoder_history(model))):
        write_lineage(
            folder, [*steps, LineageStep(summary=f"Fine-tuned on a task of kind {info.task_kind}.")]
        )


def copy_encoder(encoder: Path, folder: Path, copy: CopyFile = shutil.copyfile) -> None:
    read_config(encoder)
    copy_files(encoder, folder, copy, *_STAGE_RECORDS)
    weight_files(encoder)
    if steps := lineage_of(stages_up_to(entry_at(encoder))):
        write_lineage(folder, steps)
    if not (folder / CARD_FILE).exists():
        (folder / CARD_FILE).write_text(encoder_card(folder), encoding="utf-8")


def copy_files(source: Path, folder: Path, copy: CopyFile, *but: str) -> None:
    """The files at the top of a stage's folder, less its manifest and any that match a pattern of `but`."""
    # Scratch disks are purged file by file.
    for name, size in (find_record(source / MANIFEST) or {}).get("files", {}).items():
        file = source / name
        if "/" not in name and not (file.is_file() and file.stat().st_size == size):
            raise InputError(f"{file} is missing or damaged. Run its recipe again to redo it.")
    folder.mkdir(parents=True)
    for file in sorted(source.iterdir()):
        if file.is_file() and not any(map(file.match, (MANIFEST, ".*", *but))):
            copy(file, folder / file.name)
