"""A recipe planned and computed by the real stages, one after another, with no backend and no Ray cluster."""

import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from sarto.configs.schema.site import Site
from sarto.jobs.runtime.context import Context
from sarto.jobs.runtime.provenance import provenance
from sarto.jobs.stages.kinds import KINDS, plan_recipe
from sarto.jobs.stages.search.winner import resolve
from sarto.launcher.workspace.runs import Workspace
from sarto.slurm.in_job.allocation import Allocation
from tests.monitors import HeardByStatus


def computed_run(workspace, recipe, leave_out=()):
    """Stages named in `leave_out` stay unfinished, with all that read them. Bases must be folders."""
    site = Site(backend="local")
    plan = plan_recipe(recipe, site, {name: kind.find(recipe, site, []) for name, kind in KINDS.items()})
    workspace = Workspace(Path(workspace))
    store, skipped = workspace.store, {"report", *leave_out}
    for stage in plan.stages:
        if stage.name in skipped or skipped & set(stage.inputs.values()):
            skipped.add(stage.name)
        elif not store.is_current(stage):
            scratch, started = store.scratch(stage), time.monotonic()
            context = Context(
                stage.name,
                KINDS[stage.kind].read(stage),
                store.inputs(stage),
                scratch,
                Allocation(exchange=scratch),
                HeardByStatus(),
            )
            context.out.mkdir(parents=True, exist_ok=True)
            _compute(stage.kind, context)
            facts = {**provenance(scratch), "seconds": time.monotonic() - started, "cpus": 1}
            origin = KINDS[stage.kind].origin(stage)
            store.publish(stage, facts | ({"origin": origin} if origin else {}))
    return workspace.save_run(recipe, plan.stages, plan.links)


def _compute(kind, context):
    if kind == "trial":
        from sarto.jobs.stages.trial.training import train

        train(context, *resolve(context), context.out)
    elif kind == "search":
        from tests.jobs.sweep.in_process import without_cluster

        with without_cluster():
            KINDS[kind].run(context)
    elif kind == "pretrain":  # DeepSpeed leaves its marks on a process.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            process.submit(KINDS[kind].run, context).result()
    else:
        KINDS[kind].run(context)
