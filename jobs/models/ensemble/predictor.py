"""A stored ensemble, and the way to its members."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from sarto.configs.errors import InputError
from sarto.jobs.models.ensemble.combine import combine
from sarto.jobs.models.folder import ModelInfo, Predictor, read_model_info


@dataclass(frozen=True)
class EnsembleModel:
    """A `Predictor`."""

    info: ModelInfo
    members: list[Predictor]
    weights: Sequence[int]

    def probabilities(self, inputs: Sequence[Any], /) -> np.ndarray:
        answers = [member.probabilities(inputs) for member in self.members]
        return combine(self.info.settings["method"], self.info.kind, answers, self.weights, inputs)


def member_folders(folder: Path) -> list[tuple[Path, int]]:
    """The members that count, in order, with their weights."""
    members = read_model_info(folder).members
    found = [(Path(os.path.normpath(folder.resolve() / m.path)), m.weight) for m in members if m.weight]
    for member, _ in found:
        if not member.is_dir():
            raise InputError(
                f"the ensemble {folder} needs its member at {member}, which is not there. To move an "
                "ensemble out of its workspace, use `sarto export`."
            )
    return found
