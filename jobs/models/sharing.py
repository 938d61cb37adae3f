"""A model of the store that takes its files from another."""

from pathlib import Path

from sarto.configs.atomic import link_file
from sarto.jobs.models.folder import MODEL_FILE
from sarto.jobs.store.manifest import MANIFEST
from sarto.jobs.tasks.predictions import SCORES_FILE


def share_files(source: Path, out: Path, *but: str) -> None:
    """Its weights, configuration and tokenizer. Published files never change, so hard links are safe."""
    for file in source.iterdir():
        if file.is_file() and file.name not in (MANIFEST, MODEL_FILE, SCORES_FILE, *but):
            link_file(file, out / file.name)
