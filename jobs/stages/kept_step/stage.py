"""Publishing kept steps. Every task of the job is one rank."""

import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING

from more_itertools import map_reduce

from sarto.configs.schema.pretrain import Pretrain
from sarto.jobs.runtime.context import Context, Finish
from sarto.jobs.stages.kept_step import KeptStepSettings
from sarto.jobs.stages.pretrain.milestones import Milestones
from sarto.jobs.stages.pretrain.stage import joined

if TYPE_CHECKING:
    from sarto.jobs.stages.pretrain.ranks import Team

log = logging.getLogger(__name__)


def run_all(contexts: Sequence[Context[KeptStepSettings]], finish: Finish) -> None:
    with joined(contexts[0].allocation) as team:
        for pretraining, own in map_reduce(contexts, lambda context: context.inputs["pretraining"]).items():
            due = {context.settings.step: context for context in own}
            _publish(due, Milestones(pretraining), team, finish)
            # One repeat gives all the rest, unless it resumes from beyond a step that was added meanwhile.
            while due:
                _publish(due, _repeat(due[max(due)], sorted(due), team), team, finish)


def _publish(
    due: dict[int, Context[KeptStepSettings]], source: Milestones, team: "Team", finish: Finish
) -> None:
    """Take from `due` the steps that `source` has. The last goes last, as `source` may be in its scratch."""
    for step in sorted(due):
        if team.sum(team.leads and source.has(step))[0]:
            context = due.pop(step)
            if team.leads:
                source.link(step, context.out)
                finish(context, None)


def _repeat(context: Context[KeptStepSettings], steps: Sequence[int], team: "Team") -> Milestones:
    """Train again up to the last of `steps`, with the whole run's schedule, order and masks."""
    from sarto.jobs.stages.pretrain.training import pretrain

    log.info("The pretraining did not keep steps %s. Repeating it up to there.", steps)
    settings = context.settings.pretrain.model_copy(update={"keep_steps": tuple(steps)})
    again = Context[Pretrain](
        context.name, settings, context.inputs, context.scratch / "again", context.allocation, context.monitor
    )
    again.out.mkdir(parents=True, exist_ok=True)
    pretrain(again, team, until=steps[-1])
    return Milestones(again.out)
