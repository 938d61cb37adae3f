"""A model of the store that takes its files from another."""

import os
import shutil
from pathlib import Path

from sarto.jobs.models.folder import MODEL_FILE
from sarto.jobs.store.manifest import MANIFEST
from sarto.jobs.tasks.predictions import SCORES_FILE


def share_files(source: Path, out: Path, *but: str) -> None:
    """Its weights, configuration and tokenizer. Published files never change, so hard links are safe."""
    for file in source.iterdir():
        if file.is_file() and file.name not in (MANIFEST, MODEL_FILE, SCORES_FILE, *but):
            (target := out / file.name).unlink(missing_ok=True)
            try:
                os.link(file, target)
            except OSError:  # Some parallel file systems link within one folder only.
                shutil.copyfile(file, target)
