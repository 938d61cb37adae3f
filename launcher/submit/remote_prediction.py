"""`sarto predict --site`: checked here, and computed by a job."""

import shutil
import sys
from pathlib import Path
from typing import Any

from sarto.configs.loading.load import load_site
from sarto.configs.schema.reading import Reading
from sarto.corpus.readers import Notes
from sarto.jobs.models.stream import check_prediction
from sarto.jobs.stages.predict import KIND, PREDICTIONS, PredictSettings
from sarto.launcher.monitor.status.logs import log_files
from sarto.launcher.submit.following import follow
from sarto.launcher.submit.launch import remove_errand, start_errand
from sarto.launcher.terminal import say
from sarto.launcher.workspace.runs import Workspace


def predict_as_job(
    model: Path, file: Path, output: Path | None, reading: Reading, site: str, workspace: Path, **options: Any
) -> None:
    """With an `output`, a Slurm job is only submitted. Without one, it is waited for and its rows printed."""
    place = load_site(site)
    check_prediction(model, file, output, reading, Notes())
    settings = PredictSettings(
        model=model.resolve(),
        file=file.resolve(),
        output=output and output.resolve(),
        reading=reading,
        **options,
    )
    launched = start_errand(KIND, settings, place, Workspace(workspace))
    run, stage = launched.run, launched.run.stages[0]
    if output and launched.backend.detached:
        say(f"Submitted. Follow it with `sarto status {run.name}`; the predictions go to {output}.")
        return
    follow(launched)
    for log in log_files(run, stage).values():
        for line in log.read_text(errors="replace").splitlines():
            if line.startswith("warning: "):
                say(line, "yellow")
    if not output:
        with (run.store.folder(stage) / PREDICTIONS).open("rb") as predictions:
            shutil.copyfileobj(predictions, sys.stdout.buffer)
    remove_errand(run)
