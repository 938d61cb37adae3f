"""`sarto predict --site`: the same prediction, as a job."""

from pathlib import Path
from typing import Literal

from sarto.configs.schema.reading import Reading
from sarto.configs.schema.section import Section
from sarto.jobs.runtime.context import Context
from sarto.jobs.stages.kind import StageKind

PREDICTIONS = "predictions"


class PredictSettings(Section):
    model: Path
    file: Path
    output: Path | None
    reading: Reading
    format: Literal["jsonl", "csv"] | None
    probabilities: bool
    gpu: bool | None


class PredictKind(StageKind[PredictSettings]):
    name, settings, resource_class = "predict", PredictSettings, "finetune"

    def run(self, context: Context[PredictSettings]) -> None:
        from sarto.jobs.models.stream import predict_file

        settings = context.settings
        done = predict_file(
            settings.model,
            settings.file,
            settings.output or context.out / PREDICTIONS,
            reading=settings.reading,
            output_format=settings.format,
            probabilities=settings.probabilities,
            gpu=context.allocation.gpus_per_node > 0 if settings.gpu is None else settings.gpu,
            monitor=context.monitor,
        )
        print(*(f"warning: {w}" for w in done.warnings), f"Predicted {done.rows:,} rows.", sep="\n")


KIND = PredictKind()
