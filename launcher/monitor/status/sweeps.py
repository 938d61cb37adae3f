"""A sweep's trials as they stand: its ledger, with names for encoders and scores as users know them."""

from contextlib import suppress
from typing import Any, TypedDict

from sarto.configs.records import DamagedRecord
from sarto.configs.task_kinds import METRICS
from sarto.jobs.reporting.table import number, score, setting
from sarto.jobs.runtime.monitor import TrialProgress
from sarto.jobs.store.run import Run, ledger_file
from sarto.jobs.store.stage import Stage
from sarto.jobs.sweep.ledger import find_ledger


class TrialStatus(TrialProgress):
    number: int
    encoder: str | None
    settings: dict[str, Any]
    error: str | None


class SweepStatus(TypedDict):
    metric: str
    built_in: bool
    """False for a script's sweep, whose metric is the program's own and whose epochs are its reports."""
    best: int | None
    trials: list[TrialStatus]


def read_sweep(run: Run, stage: Stage, unfinished: str) -> SweepStatus | None:
    """`unfinished` is the state of the trials that the ledger has as running: it cannot know of a cancel."""
    ledger = None
    with suppress(DamagedRecord):  # A job that reads it reports that, and status must still show its error.
        ledger = find_ledger(ledger_file(run, stage)) if stage.family else None
    if ledger is None:
        return None
    built_in, encoders = "script" not in stage.labels, dict(enumerate(stage.labels.get("encoders", ())))
    metric = _metric(run, stage) if built_in else stage.settings["script"]["search"]["metric"]
    trials = [
        TrialStatus(
            name=f"trial-{trial['number']}",
            number=trial["number"],
            state=unfinished if trial["state"] == "running" else trial["state"],
            epoch=len(trial["curve"]),
            # A built-in sweep maximises, so it stores an error as a negative score.
            score=trial["score"] and (METRICS[metric].gain(trial["score"]) if built_in else trial["score"]),
            encoder=encoders.get(trial["encoder"]),
            settings=trial["settings"],
            error=trial["error"],
        )
        for trial in ledger["trials"]
    ]
    return SweepStatus(metric=metric, built_in=built_in, best=ledger["winner"], trials=trials)


def _metric(run: Run, stage: Stage) -> str:
    if chosen := stage.labels.get("metric") or stage.settings.get("training", {}).get("metric"):
        return chosen
    from sarto.jobs.tasks.kinds import TASK_KINDS  # Slow to import, and needed only for older plans.

    task = run.plan["recipe"]["tasks"].get(stage.labels["task"], {})
    return TASK_KINDS[task.get("kind", "classification")].default_metric


def metric_title(sweep: SweepStatus) -> str:
    return METRICS[sweep["metric"]].title if sweep["built_in"] else sweep["metric"]


def describe_score(sweep: SweepStatus, trial: TrialStatus) -> str:
    """As the report writes it."""
    if trial["score"] is None:
        return ""
    return (
        score(sweep["metric"], trial["score"]).text
        if sweep["built_in"]
        else number(trial["score"], ".5g").text
    )


def describe_settings(trial: TrialStatus) -> str:
    drawn = ({"encoder": trial["encoder"]} if trial["encoder"] else {}) | trial["settings"]
    return ", ".join(f"{key} {setting(value)}" for key, value in drawn.items())


def describe_trial(sweep: SweepStatus, trial: TrialStatus) -> str:
    """Such as `Macro F1 62.50 in 2 epochs; encoder mbert, lr 3e-05`."""
    unit = ("epoch" if sweep["built_in"] else "report") + "s" * (trial["epoch"] != 1)
    scored = f"{metric_title(sweep)} {describe_score(sweep, trial)} in {trial['epoch']} {unit}"
    return "; ".join(filter(None, (scored * bool(trial["epoch"]), describe_settings(trial), trial["error"])))


def trial_state(trial: TrialStatus) -> str:
    """In words. A stage that is `stopped` was cancelled, but such a trial was pruned."""
    return "stopped early" if trial["state"] == "stopped" else trial["state"]
