"""The decision stage: a temperature, then thresholds, both from a model's stored probabilities."""

import shutil
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np

from sarto.configs.records import write_record
from sarto.configs.task_kinds import METRICS, ChosenMetric
from sarto.corpus.labelled.folder import TaskData, open_task
from sarto.jobs.models.folder import read_model_info, write_model_info
from sarto.jobs.models.sharing import share_files
from sarto.jobs.models.stacking import calibrated, calibration_error, fit_temperature
from sarto.jobs.models.thresholds import Thresholds, class_thresholds, label_thresholds
from sarto.jobs.runtime.context import Context
from sarto.jobs.runtime.monitor import Monitor
from sarto.jobs.stages.decision import DecisionSettings
from sarto.jobs.stages.decision.record import (
    DECISION_FILE,
    Calibration,
    Change,
    DecisionRecord,
    TunedThresholds,
)
from sarto.jobs.stages.fold.splits import as_predicted_by, owners, tuning_split
from sarto.jobs.tasks.kind import TaskKind
from sarto.jobs.tasks.kinds import TASK_KINDS
from sarto.jobs.tasks.predictions import gold_of, inputs_of, read_probabilities, write_predictions

_CROSS_FITTING_PARTS = 5


@dataclass(frozen=True)
class _Rows:
    """Labelled rows, with a model's probabilities."""

    task: TaskData
    inputs: list[Any]
    gold: list[Any]
    probabilities: np.ndarray

    @property
    def kind(self) -> TaskKind[Any]:
        return TASK_KINDS[self.task.kind]

    def only(self, chosen: np.ndarray) -> "_Rows":
        inputs, gold = (list(compress(column, chosen)) for column in (self.inputs, self.gold))
        return _Rows(self.task, inputs, gold, self.probabilities[chosen[owners(self.task, self.gold)]])

    def at(self, temperature: float) -> "_Rows":
        return replace(self, probabilities=calibrated(self.kind.link, self.probabilities, temperature))

    def truth(self) -> np.ndarray:
        return self.kind.truth(self.task.labels, self.gold)

    def answers(self, thresholds: Thresholds | None) -> list[Any]:
        return self.kind.with_thresholds(thresholds).decode(self.task.labels, self.probabilities, self.inputs)

    def score(self, metric: ChosenMetric, thresholds: Thresholds | None = None) -> float:
        return _score(self.task, self.gold, self.answers(thresholds), metric)

    def calibration_error(self) -> float:
        return calibration_error(self.kind.link, self.probabilities, self.truth())


def run(context: Context[DecisionSettings]) -> None:
    [source], asked, out = context.numbered("model"), context.settings, context.out
    task = as_predicted_by(open_task(context.inputs["task"]), [source])
    splits = {
        split: _Rows(task, inputs_of(task, split), gold_of(task, split), read_probabilities(source, split))
        for split in task.predicted
    }
    fitted_on, info = tuning_split(task), read_model_info(source)
    record = DecisionRecord(fitted_on=fitted_on, thresholds=None, calibration=None)
    labelled = [split for split in splits if task.splits[split]["labelled"]]
    if asked.calibrate:
        record["calibration"] = calibration = _calibrate({s: splits[s] for s in labelled}, fitted_on)
        info = replace(info, temperature=calibration["temperature"])
        splits = {split: rows.at(info.temperature) for split, rows in splits.items()}
    if metric := asked.thresholds:
        record["thresholds"] = tuned = _tune(
            {s: splits[s] for s in labelled}, fitted_on, metric, context.monitor
        )
        info = replace(info, thresholds=tuple(tuned["values"].values()))
    for split, rows in splits.items():
        context.monitor.check()
        write_predictions(out, task, split, rows.probabilities, info.thresholds)
    share_files(source, out)
    if (source / "record").is_dir():
        shutil.copytree(source / "record", context.record, dirs_exist_ok=True)
    write_record(out / DECISION_FILE, record)
    write_model_info(out, info)


def _calibrate(splits: dict[str, _Rows], fitted_on: str) -> Calibration:
    rows = splits[fitted_on]
    temperature = fit_temperature(rows.kind.link, rows.probabilities, rows.truth())
    errors = {
        split: Change(before=rows.calibration_error(), after=rows.at(temperature).calibration_error())
        for split, rows in splits.items()
    }
    return {"temperature": temperature, "errors": errors}


def _tune(
    splits: dict[str, _Rows], fitted_on: str, metric: ChosenMetric, monitor: Monitor
) -> TunedThresholds:
    monitor.note(phase="tuning thresholds")
    rows = splits[fitted_on]
    found = _thresholds(rows, metric, monitor)
    return {
        "metric": metric,
        "values": dict(zip(rows.kind.columns(rows.task.labels), found, strict=True)),
        "scores": {
            s: Change(before=r.score(metric), after=r.score(metric, found)) for s, r in splits.items()
        },
        "cross_fitted": _cross_fitted(rows, metric, monitor) if fitted_on == "dev" else None,
    }


def _thresholds(rows: _Rows, metric: ChosenMetric, monitor: Monitor) -> Thresholds:
    def score(thresholds: Thresholds) -> float:
        monitor.check()
        return METRICS[metric].gain(rows.score(metric, thresholds))

    if rows.kind.thresholds_for == "label":
        return label_thresholds(rows.probabilities, rows.truth(), score)
    return class_thresholds(rows.probabilities.shape[1], score)


def _cross_fitted(rows: _Rows, metric: ChosenMetric, monitor: Monitor) -> float | None:
    """The score when no row has had a say in its own thresholds."""
    if len(rows.gold) < _CROSS_FITTING_PARTS:
        return None
    parts, gold, answers = np.arange(len(rows.gold)) % _CROSS_FITTING_PARTS, [], []
    for part in range(_CROSS_FITTING_PARTS):
        monitor.progress(part, _CROSS_FITTING_PARTS, "parts of dev")
        scored = rows.only(parts == part)
        gold += scored.gold
        answers += scored.answers(_thresholds(rows.only(parts != part), metric, monitor))
    return _score(rows.task, gold, answers, metric)


def _score(task: TaskData, gold: list[Any], answers: list[Any], metric: ChosenMetric) -> float:
    return float(TASK_KINDS[task.kind].tally(task.labels, gold, answers).figures()[metric])
