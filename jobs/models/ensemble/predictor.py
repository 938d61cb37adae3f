"""A stored ensemble, loaded to predict or copied to stand alone."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from sarto.configs.errors import InputError
from sarto.jobs.models.ensemble.combine import combine
from sarto.jobs.models.folder import Member, ModelInfo, Predictor, read_model_info, write_model_info


@dataclass(frozen=True)
class EnsembleModel:
    """A `Predictor`."""

    info: ModelInfo
    members: list[Predictor]
    weights: list[int]

    def probabilities(self, inputs: Sequence[Any], /) -> np.ndarray:
        answers = [member.probabilities(inputs) for member in self.members]
        return combine(self.info.settings["method"], self.info.kind, answers, self.weights, inputs)


def load_ensemble(folder: Path, load: Callable[[Path], Predictor]) -> EnsembleModel:
    """`load` loads one member, of any kind."""
    members = member_folders(folder)
    return EnsembleModel(read_model_info(folder), [load(m) for m, _ in members], [w for _, w in members])


def export_ensemble(folder: Path, out: Path, export: Callable[[Path, Path], None]) -> None:
    """Put the members inside `out`, through `export(member, new_folder)`, and point to them there."""
    listed = []
    (out / "members").mkdir(parents=True, exist_ok=True)
    for number, (member, weight) in enumerate(member_folders(folder), 1):
        listed.append(Member(f"members/{number}", weight))
        export(member, out / listed[-1].path)
    write_model_info(out, replace(read_model_info(folder), members=tuple(listed)))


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
