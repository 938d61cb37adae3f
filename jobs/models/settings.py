"""What `sarto predict` is asked for, here or in a job. It is quick to import for both."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator

from sarto.configs.schema.reading import Reading
from sarto.configs.schema.section import Section
from sarto.jobs.models.folder import model_at


class PredictSettings(Section):
    model: Annotated[Path, AfterValidator(model_at)]
    file: Path
    output: Path | None
    """Standard output, if none."""
    reading: Reading
    format: Literal["jsonl", "csv"] | None
    """By default JSON Lines, unless `output` ends in `.csv`."""
    probabilities: bool
    gpu: bool | None
