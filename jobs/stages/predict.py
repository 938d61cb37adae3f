"""`sarto predict --site`: the same prediction, as a job."""

from sarto.jobs.models.settings import PredictSettings
from sarto.jobs.runtime.context import Context
from sarto.jobs.stages.kind import StageKind

PREDICTIONS = "predictions"


class PredictKind(StageKind[PredictSettings]):
    name, settings, resource_class = "predict", PredictSettings, "finetune"

    def run(self, context: Context[PredictSettings]) -> None:
        from sarto.jobs.models.stream import predict_file

        asked = context.settings
        gpu = context.allocation.gpus_per_node > 0 if asked.gpu is None else asked.gpu
        output = asked.output or context.out / PREDICTIONS
        done = predict_file(asked.model_copy(update={"output": output, "gpu": gpu}), context.monitor)
        print(*(f"warning: {w}" for w in done.warnings), f"Predicted {done.rows:,} rows.", sep="\n")


KIND = PredictKind()
