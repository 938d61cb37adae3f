"""`sarto predict --site`: an array's workers predict the batches, and a last job writes the output."""

from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING

from sarto.configs.records import write_record
from sarto.jobs.models.settings import PredictSettings
from sarto.jobs.runtime.context import Context
from sarto.jobs.stages.kind import S, StageKind
from sarto.jobs.store.stage import Stage

if TYPE_CHECKING:
    from sarto.jobs.models.saved_batches import SavedBatches

PREDICTIONS = "predictions"
"""What would have gone to standard output."""
SUMMARY = "predicted.json"


class PredictingKind(StageKind[S]):
    """Work that runs a model over text, which an array of jobs can share batch by batch."""

    resource_class, layout = "finetune", "array"

    def width(self, stage: Stage) -> int:
        """Less than 200 kB of text is about one batch, and not worth another worker."""
        return max(1, stage.labels["bytes"] // 200_000)


class PredictKind(PredictingKind[PredictSettings]):
    name, settings = "predict", PredictSettings

    def share(self, context: Context[PredictSettings]) -> None:
        _predict_share(context)

    def run(self, context: Context[PredictSettings]) -> None:
        from sarto.jobs.models.stream import predict_files

        saved = _predict_share(context)
        with (context.out / PREDICTIONS).open("wb") as stdout:
            done = predict_files(context.settings, partial(saved.report, phase="writing"), saved, stdout)
        write_record(context.out / SUMMARY, asdict(done))
        print(*(f"warning: {w}" for w in done.warnings), f"Predicted {done.rows:,} rows.", sep="\n")


KIND = PredictKind()


def _predict_share(context: Context[PredictSettings]) -> "SavedBatches":
    from sarto.jobs.models.saved_batches import SavedBatches
    from sarto.jobs.models.stream import input_batches

    asked = context.settings
    saved = SavedBatches(asked.model, partial(input_batches, asked), context, asked.gpu)
    saved.do_share(lambda inputs: list(saved.info.kind.answer(saved, inputs, False)))
    return saved
