"""The dev and test texts of a corpus's `exclude_tasks`.

The shard stage reads them from the tasks' files, not from the task stages. So its key has only their digest,
and new training rows or corrected labels do not make the corpus again.
"""

import tempfile
from collections.abc import Mapping
from pathlib import Path

from sarto.configs.errors import InputError, placed
from sarto.configs.schema.corpus import Corpus
from sarto.configs.schema.recipe import Recipe
from sarto.configs.schema.script_output import script_output
from sarto.configs.schema.section import Section
from sarto.configs.schema.task import Task
from sarto.jobs.stages import task as task_stage
from sarto.jobs.stages.graph import Found, Graph
from sarto.jobs.store.stage import Stage, digest_of

_ROLE = "task."


class ExcludedTask(Section):
    task: Task
    digest: str
    """Of its dev and test texts, as they were at submission."""


def find(recipe: Recipe) -> dict[str, Found]:
    """By names that no corpus can have."""
    names = dict.fromkeys(name for corpus in recipe.corpora.values() for name in corpus.exclude_tasks)
    tasks = {name: recipe.tasks[name] for name in names}
    ready = {name: task for name, task in tasks.items() if not any(map(script_output, task.files().values()))}
    return {_ROLE + name: Found(digest_of(_read(name, task)), 0) for name, task in ready.items()}


def plan(
    graph: Graph, corpus: Corpus, found: Mapping[str, Found]
) -> tuple[dict[str, ExcludedTask], dict[str, Stage]]:
    """The tasks that the stage reads from their files, and as inputs those that a script has to write."""
    excluded: dict[str, ExcludedTask] = {}
    inputs: dict[str, Stage] = {}
    for name in corpus.exclude_tasks:
        if own := found.get(_ROLE + name):
            excluded[name] = ExcludedTask.model_construct(
                task=graph.recipe.tasks[name], digest=str(own.identity)
            )
        else:
            inputs[f"{_ROLE}{len(inputs)}"] = task_stage.add(graph, name)
    return excluded, inputs


def texts(excluded: Mapping[str, ExcludedTask], inputs: Mapping[str, Path]) -> list[str]:
    """In the stage's job."""
    found = [text for role, folder in inputs.items() if role.startswith(_ROLE) for text in _scored(folder)]
    for name, own in excluded.items():
        if digest_of(read := _read(name, own.task)) != own.digest:
            raise InputError(
                f"The dev or test texts of the task {name} have changed since the run was submitted. "
                "Run it again once they are final."
            )
        found += read
    return found


def _read(name: str, task: Task) -> list[str]:
    from sarto.jobs.stages.task.stage import build_task

    with tempfile.TemporaryDirectory() as folder, placed(f"tasks.{name}"):
        build_task(task, Path(folder))
        return _scored(Path(folder))


def _scored(folder: Path) -> list[str]:
    from sarto.corpus.labelled.folder import open_task

    task = open_task(folder)
    return sorted({text for split in task.predicted for row in task.texts(split) for text in row})
