"""`sarto predict --site`: checked here, and computed by a job."""

import shutil
import sys
from pathlib import Path

from sarto.configs.loading.load import load_site
from sarto.corpus.readers import Notes
from sarto.jobs.models.settings import PredictSettings
from sarto.jobs.models.stream import check_prediction
from sarto.jobs.stages.predict import KIND, PREDICTIONS
from sarto.launcher.monitor.status.logs import log_files
from sarto.launcher.submit.following import follow
from sarto.launcher.submit.launch import remove_errand, start_errand
from sarto.launcher.terminal import say
from sarto.launcher.workspace.runs import Workspace


def predict_as_job(asked: PredictSettings, site: str, workspace: Path) -> None:
    """With an `output`, a Slurm job is only submitted. Without one, it is waited for and its rows printed."""
    place, output = load_site(site), asked.output
    check_prediction(asked, Notes())
    paths = {name: path.resolve() for name, path in asked if isinstance(path, Path)}
    settings = asked.model_copy(update=paths)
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
