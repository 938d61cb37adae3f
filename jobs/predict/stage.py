"""`sarto predict --site`: the same prediction, as a job."""

from pathlib import Path

from sarto.configs.reading import Reading
from sarto.jobs.predict.stream import predict_file
from sarto.jobs.work import Work

PREDICTIONS = "predictions"


def run(work: Work) -> None:
    settings = work.settings
    done = predict_file(
        Path(settings["model"]),
        Path(settings["file"]),
        Path(settings["output"] or work.out / PREDICTIONS),
        reading=Reading.model_validate(settings["reading"]),
        output_format=settings["format"],
        probabilities=settings["probabilities"],
        gpu=work.allocation.gpus_per_node > 0 if settings["gpu"] is None else settings["gpu"],
        monitor=work.monitor,
    )
    print(*(f"warning: {warning}" for warning in done.warnings), f"Predicted {done.rows:,} rows.", sep="\n")
