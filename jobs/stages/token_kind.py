"""What the kinds of stage that change an encoder's tokens have in common."""

from collections.abc import Mapping
from pathlib import Path

from sarto.configs.errors import placed
from sarto.jobs.stages.imports import ENCODER
from sarto.jobs.stages.kind import S, StageKind
from sarto.jobs.store.stage import Stage
from sarto.jobs.store.store import Store
from sarto.jobs.vocabulary.editable import check_files


class TokenKind(StageKind[S]):
    setting: str
    """The encoder's key that asks for it."""
    disk = (1, 0)
    imports = ENCODER

    def check_inputs(self, stage: Stage, stages: Mapping[str, Stage], store: Store) -> None:
        base = stage
        while "encoder" in base.inputs:
            base = stages[base.inputs["encoder"]]
        # A dry run copies nothing into the store.
        folder = store.folder(base) if store.is_whole(base.entry) else base.settings.get("folder")
        if folder:
            with placed(f"encoders.{stage.labels['encoder']}.{self.setting}"):
                check_files(Path(folder), self.setting)
