"""What `sarto predict` is asked for, here or in a job. It is quick to import for both."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, PlainSerializer, ValidationError

from sarto.configs.errors import InputError
from sarto.configs.schema.reading import Reading
from sarto.configs.schema.section import Section
from sarto.jobs.models.folder import model_at

OutputFormat = Literal["jsonl", "csv", "tsv", "parquet"]
# A flag that repeats a default still overrules the model's task, so a job must know which were given.
_AS_GIVEN = PlainSerializer(lambda reading: reading.model_dump(mode="json", exclude_unset=True))


class InputFile(Section):
    path: Path
    name: str
    """What the output calls it."""
    is_copy: bool = False
    """Whether `path` is a temporary copy, such as that of standard input."""


class PredictSettings(Section):
    model: Annotated[Path, AfterValidator(model_at)]
    files: tuple[InputFile, ...]
    with_file: bool = False
    """Whether each row names its file."""
    reading: Annotated[Reading, _AS_GIVEN] = Reading()
    output: Path | None = None
    """Standard output, if none."""
    format: OutputFormat | None = None
    """By default the name of `output` decides, or else it is JSON Lines."""
    probabilities: bool = False
    keep: tuple[str, ...] = ()
    """Columns to copy to the output, by header or number."""
    keep_all: bool = False
    gpu: bool | None = None


def checked_reading(settings: Mapping[str, Any]) -> Reading:
    try:
        return Reading(**settings)
    except ValidationError as error:
        first = error.errors()[0]
        setting = ".".join(map(str, first["loc"][:2]))
        raise InputError(f"`{setting}`: {first['msg'].removeprefix('Value error, ')}.") from None
