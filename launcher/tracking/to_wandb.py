"""Weights & Biases. An offline run cannot be asked what it has, so each tracked run has a receipt."""

import shlex
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import ClassVar, TypedDict

from sarto.configs.errors import SartoError
from sarto.configs.records import find_record, write_record
from sarto.configs.schema.trackers import Wandb
from sarto.jobs.store.stage import digest_of
from sarto.launcher.tracking.tracker import Delivery, TrackedRun, Tracker


class Receipt(TypedDict):
    rows: int
    steps: dict[str, int]
    """Each metric's last."""
    state: str | None
    results: list[str]


class WandbTracker(Tracker[Wandb]):
    title, package = "W&B", "wandb"
    privacy: ClassVar[Mapping[str, str]] = {
        "WANDB_ERROR_REPORTING": "false",
        # These would describe the login node, and can ask a cloud's metadata address about it.
        "WANDB_X_DISABLE_STATS": "true",
        "WANDB_X_DISABLE_MACHINE_INFO": "true",
        "WANDB_X_DISABLE_META": "true",
        "WANDB_X_SAVE_REQUIREMENTS": "false",
        "WANDB_DISABLE_GIT": "true",
        "WANDB_SAVE_CODE": "false",
        "WANDB_CONSOLE": "off",
    }
    patience: ClassVar[Mapping[str, str]] = {"WANDB_INIT_TIMEOUT": "30", "WANDB_FINISH_TIMEOUT": "300"}

    def send(self, runs: Sequence[TrackedRun], folder: Path) -> Delivery:
        import wandb

        given, own = self.settings, wandb.setup().settings
        if own.mode == "disabled":
            raise SartoError("W&B is disabled here. Unset WANDB_MODE, or run `wandb enabled`.")
        offline = given.offline or own.mode in ("offline", "dryrun")
        destination = digest_of([offline, own.base_url, given.entity or own.entity, given.project])
        receipts = folder / "receipts" / destination
        receipts.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as passing:
            root = folder if offline else Path(passing)
            updated = sum(self._update(tracked, receipts, root, offline) for tracked in runs)
        if offline:
            return Delivery(
                updated, f"offline runs. Upload them with: wandb sync {shlex.quote(str(folder / 'wandb'))}"
            )
        return Delivery(updated, f"the project '{given.project}'")

    def _update(self, tracked: TrackedRun, receipts: Path, root: Path, offline: bool) -> bool:
        import wandb

        file = receipts / f"{tracked.id}.json"
        had: Receipt = find_record(file) or Receipt(rows=0, steps={}, state=None, results=[])
        points, results = tracked.points_after(had["steps"]), sorted(tracked.results)
        if not points and (had["state"], had["results"]) == (tracked.state, results):
            return False
        run = wandb.init(
            entity=self.settings.entity,
            project=self.settings.project,
            dir=root,
            id=tracked.id,
            resume="allow",
            name=tracked.name,
            group=tracked.group,
            job_type=tracked.kind,
            config=tracked.settings,
            allow_val_change=True,
            mode="offline" if offline else "online",
            settings=wandb.Settings(finish_timeout_raises=True),
        )
        # W&B's own step must rise with every row, and two rows can be of one training step.
        run.define_metric("step", hidden=True)
        run.define_metric("*", step_metric="step")
        steps = dict(had["steps"])
        for row, point in enumerate(points, had["rows"]):
            run.log({**point.figures, "step": point.step}, step=row, commit=True)
            steps |= {name: max(point.step, steps.get(name, point.step)) for name in point.figures}
        run.summary.update({**tracked.results, "state": tracked.state})
        run.finish(exit_code=int(tracked.state == "failed"))
        write_record(
            file, Receipt(rows=had["rows"] + len(points), steps=steps, state=tracked.state, results=results)
        )
        return True
