"""The score that a task is judged by, where a recipe names none."""

from sarto.jobs.tasks.kinds import TASK_KINDS
from sarto.jobs.tasks.records import Metric


def default_metric(kind: str) -> Metric:
    return TASK_KINDS[kind].default_metric
