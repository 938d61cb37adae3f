"""Figures over a training's steps, kept for the report, the dashboard and TensorBoard."""

import json
from pathlib import Path

from sarto.configs.atomic import write_atomically

CURVES = "curves.jsonl"


class Curves:
    """Writes to a stage's `record` folder. Points after the step that a training resumed from are dropped."""

    def __init__(self, folder: Path, resumed_step: int = 0) -> None:
        from tensorboardX import SummaryWriter

        folder.mkdir(parents=True, exist_ok=True)
        self._file = folder / CURVES
        kept = [point for point in read_curves(folder) if resumed_step and point["step"] <= resumed_step]
        self._file.write_text("".join(json.dumps(point) + "\n" for point in kept))
        self._board = SummaryWriter(str(folder / "tensorboard"), purge_step=resumed_step + bool(resumed_step))

    def add(self, step: int, **figures: float) -> None:
        with self._file.open("a") as file:
            file.write(json.dumps({"step": step, **figures}) + "\n")
        for name, value in figures.items():
            self._board.add_scalar(name, value, step)

    def close(self) -> None:
        self._board.close()


def write_curves(folder: Path, points: list[dict[str, float]], written: list[dict[str, float]]) -> None:
    """For figures that are read from elsewhere. Where they only add to those `written`, they are appended."""
    grown = written and points[: len(written)] == written
    lines = "".join(json.dumps(point) + "\n" for point in points[len(written) if grown else 0 :])
    if grown:
        with (folder / CURVES).open("a") as file:
            file.write(lines)
    elif points or (folder / CURVES).exists():
        write_atomically(folder / CURVES, lines, durable=False)


def read_curves(folder: Path) -> list[dict[str, float]]:
    """The points that `Curves` wrote, less a last line that is still being written or was cut short."""
    try:
        lines = (folder / CURVES).read_text().split("\n")
    except FileNotFoundError:
        return []
    return [json.loads(line) for line in lines[:-1]]
