"""Stages into jobs: one each, a group's models together, and fewer where the site limits their number."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from graphlib import TopologicalSorter
from itertools import combinations

from sarto.configs.errors import InputError
from sarto.configs.schema.site import Resources, Site
from sarto.jobs.runtime.job import Orders
from sarto.jobs.stages.kinds import KINDS, resource_class
from sarto.jobs.store.stage import Stage, entries_read
from sarto.launcher.planning.sizing import size_array, size_job
from sarto.slurm.submit.request import Shape, warning_seconds

_CHEAPEST_TO_SHARE = ("corpus", "finetune", "pretrain")


@dataclass(frozen=True)
class PlannedJob:
    name: str
    stages: tuple[Stage, ...]
    resources: Resources
    shape: Shape
    copies: int = 1
    """How many Slurm jobs it is submitted as: several where continuation jobs stand in for requeueing."""

    @property
    def needs(self) -> set[str]:
        """The entries that it reads and does not make."""
        return entries_read(self.stages) - _entries(self.stages)

    def orders(self, site: Site, run: str) -> Orders:
        return Orders(
            self.name,
            tuple(KINDS[stage.kind].step(stage) for stage in self.stages),
            self.shape,
            site.interface,
            self.resources.memory,
            warning_seconds(site, self.resources),
            site.stall_timeout,
            site.max_idle_restarts,
            run,
            site.budget,
        )


@dataclass(frozen=True)
class _Group:
    stages: tuple[Stage, ...]
    resource_class: str
    resources: Resources


def plan_jobs(stages: Sequence[Stage], site: Site) -> list[PlannedJob]:
    """Jobs for stages, each after those that it needs. An array comes just before its stage's own job."""
    groups, limit = _natural_groups(stages, site), site.max_jobs
    jobs = _jobs(groups, site, arrays=True)
    while limit and (count := sum(job.shape.workers or job.copies for job in jobs)) > limit:
        if not any(job.shape.workers for job in jobs):
            if not (fewer := _merge_two(groups, stages)):
                raise InputError(
                    f"This work needs {count} jobs even when stages share them, but only {limit} may be "
                    "submitted. Wait for other jobs to end, raise the site's `max_jobs`, lower its "
                    "`continuations`, or run a part of the recipe first."
                )
            groups = fewer
        jobs = _jobs(groups, site, arrays=False)
    return jobs


def _natural_groups(stages: Sequence[Stage], site: Site) -> list[_Group]:
    groups: dict[object, _Group] = {}
    keys: dict[str, object] = {}
    for stage in stages:
        if stage.entry in keys:
            continue
        resources = site.resources_for(str(resource_class(stage)), stage.name)
        # A group's models share a job if they wait for the same jobs.
        reads = stage.reads.values()
        awaited = sorted(e for e in reads if e in keys or KINDS[e.split("/")[0]].resource_class)
        key: object = (stage.labels.get("group", stage.name), stage.kind, repr(resources), *awaited)
        if role := KINDS[stage.kind].joins:
            key = keys.get(stage.reads[role], stage.reads[role])
        keys[stage.entry] = key
        earlier = groups[key].stages if key in groups else ()
        groups[key] = _Group((*earlier, stage), str(resource_class(stage)), resources)
    return list(groups.values())


def _jobs(groups: Sequence[_Group], site: Site, arrays: bool) -> list[PlannedJob]:
    jobs = []
    for index in TopologicalSorter(_parents(groups)).static_order():
        stages, resources = groups[index].stages, groups[index].resources
        name = _name(stages)
        if arrays and (shape := size_array(stages[0], resources)):
            jobs.append(PlannedJob(f"{name}+array", stages, resources, shape))
        long = len(stages) > 1 or KINDS[stages[0].kind].layout != "one task"
        copies = 1 + site.continuations if long and not site.requeue else 1
        jobs.append(PlannedJob(name, stages, resources, size_job(stages, resources), copies))
    return jobs


def _name(stages: Sequence[Stage]) -> str:
    if len(stages) == 1:
        return stages[0].name
    groups = {stage.name.rpartition("/")[0] for stage in stages}
    one_group = len(groups) == 1 and "group" in stages[0].labels
    return groups.pop() if one_group else f"{stages[0].name}+{len(stages) - 1}"


def _merge_two(groups: Sequence[_Group], order: Sequence[Stage]) -> list[_Group] | None:
    """Join two that ask for the same resources, unless a third has to run between them."""
    parents = _parents(groups)
    ancestors: dict[int, set[int]] = {}
    depth: dict[int, int] = {}
    for index in TopologicalSorter(parents).static_order():
        ancestors[index] = parents[index].union(*(ancestors[parent] for parent in parents[index]))
        steps = (
            depth[p] + (groups[p].resource_class != groups[index].resource_class) for p in parents[index]
        )
        depth[index] = max(steps, default=0)

    def fits(a: int, b: int) -> bool:
        alike = replace(groups[a], stages=()) == replace(groups[b], stages=())
        between = (x in ancestors[middle] for x, y in ((a, b), (b, a)) for middle in ancestors[y])
        return alike and not any(between)

    def cost(pair: tuple[int, int]) -> tuple[int, int]:
        return abs(depth[pair[0]] - depth[pair[1]]), _CHEAPEST_TO_SHARE.index(groups[pair[0]].resource_class)

    for a, b in sorted(combinations(range(len(groups)), 2), key=cost):
        if fits(a, b):
            stages = tuple(sorted(groups[a].stages + groups[b].stages, key=order.index))
            merged = replace(groups[a], stages=stages)
            return [merged if index == a else group for index, group in enumerate(groups) if index != b]
    return None


def _parents(groups: Sequence[_Group]) -> dict[int, set[int]]:
    maker = {entry: index for index, group in enumerate(groups) for entry in _entries(group.stages)}
    return {
        index: {maker[entry] for entry in entries_read(group.stages) if entry in maker} - {index}
        for index, group in enumerate(groups)
    }


def _entries(stages: Sequence[Stage]) -> set[str]:
    return {stage.entry for stage in stages}
