"""`sarto predict --site`: the same prediction, as a job."""

from pathlib import Path

from sarto.configs.schema.reading import Reading
from sarto.jobs.models.stream import predict_file
from sarto.jobs.runtime.context import Context

PREDICTIONS = "predictions"


def run(context: Context) -> None:
    settings = context.settings
    done = predict_file(
        Path(settings["model"]),
        Path(settings["file"]),
        Path(settings["output"] or context.out / PREDICTIONS),
        reading=Reading.model_validate(settings["reading"]),
        output_format=settings["format"],
        probabilities=settings["probabilities"],
        gpu=context.allocation.gpus_per_node > 0 if settings["gpu"] is None else settings["gpu"],
        monitor=context.monitor,
    )
    print(*(f"warning: {warning}" for warning in done.warnings), f"Predicted {done.rows:,} rows.", sep="\n")
