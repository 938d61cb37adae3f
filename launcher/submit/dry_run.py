"""`run --dry-run`: what would be done, with nothing changed."""

from collections.abc import Mapping, Sequence

from rich.table import Table

from sarto.configs.units import format_bytes
from sarto.jobs.runtime.job import jobs_of
from sarto.jobs.stages.kinds import KINDS, resource_class
from sarto.jobs.stages.script_outputs import awaits_scripts
from sarto.jobs.store.stage import Stage
from sarto.launcher.backends.backend import Draft
from sarto.launcher.backends.backends import backend_of, observe
from sarto.launcher.bf16_tip import offer_for_stages
from sarto.launcher.monitor.status.folding import describe_folded, fold, folded_name
from sarto.launcher.planning.budget import compare_with_budget
from sarto.launcher.planning.sizing import estimate_disk, free_disk
from sarto.launcher.submit.dispatch import draft_jobs
from sarto.launcher.submit.launch import Intent, check_files
from sarto.launcher.submit.reasons import reasons_to_rerun
from sarto.launcher.terminal import out, plain, say
from sarto.slurm.commands import SlurmDown, SlurmMissing
from sarto.slurm.submit.request import Shape

_WIDEST_NAME = 56  # Leaves room for the other columns in a terminal of 80.


def show(intent: Intent) -> list[Draft]:
    """Print the stages and estimates. Returns the jobs that would be submitted."""
    store, site = intent.workspace.store, intent.site
    unfinished = intent.unfinished()
    check_files(unfinished)
    for stage in unfinished:
        KINDS[stage.kind].check_inputs(stage, intent.plan.named, store)
    claims = {stage.entry: jobs_of(store, stage)[-1:] for stage in unfinished}
    activities = observe(job for jobs in claims.values() for job in jobs)
    underway = {entry for entry, jobs in claims.items() if jobs and activities[jobs[0]].live}
    due = [stage for stage in unfinished if stage.entry not in underway]
    queued = [stage for stage in due if resource_class(stage)]
    drafts = draft_jobs(store, queued, intent.recipe.name, site) if len(queued) + len(underway) > 1 else []
    job_of = {stage.entry: draft for draft in drafts for stage in draft.planned.stages}
    states = dict.fromkeys(underway, "under way") | {stage.entry: "to do" for stage in due}
    out.print(_stage_table(intent.plan.stages, states, job_of))
    if reasons := reasons_to_rerun(intent, due):
        out.print("\nTo run again:", *(plain(f"  {name}: {why}") for name, why in reasons.items()), sep="\n")
    # Nothing is known yet of the size of what a script is going to write.
    unknown: set[str] = set()
    for stage in due:
        if awaits_scripts(stage) or not unknown.isdisjoint(stage.reads.values()):
            unknown.add(stage.entry)
    for stage in (stage for stage in due if stage.entry in job_of and stage.entry not in unknown):
        ranks = job_of[stage.entry].planned.shape.tasks
        if work := KINDS[stage.kind].estimate(stage, intent.plan.named, store, ranks):
            out.print(f"\n{stage.name}: {work}.")
    if due:
        room = format_bytes(estimate_disk(due)), format_bytes(free_disk(intent.workspace.path))
        out.print(f"\n{len(drafts)} jobs. Disk: about {room[0]}, of {room[1]} free.")
    if gpu_hours := compare_with_budget(drafts, intent.plan.named):
        out.print(plain(gpu_hours), soft_wrap=True)
    offer_for_stages(intent.recipe, site, due)
    try:
        backend_of(site).check(drafts, {})
    except (SlurmMissing, SlurmDown) as error:
        say(f"warning: Slurm has not checked these requests. {error}", "yellow")
    return drafts


def print_scripts(drafts: list[Draft], wanted: bool) -> None:
    """Or, where they are not `wanted`, say how to see them."""
    scripts = [(draft, script) for draft in drafts if (script := backend_of(draft.site).script(draft))]
    if wanted and scripts:
        for draft, script in scripts:
            print(plain(f"\n# ---- {draft.planned.name}{_after(draft, drafts)}\n{script}"))
    elif wanted:
        say("There are no batch scripts: nothing would be submitted to Slurm.")
    elif scripts:
        say("Add --show-scripts to see the batch scripts.")


def _stage_table(stages: Sequence[Stage], states: Mapping[str, str], job_of: Mapping[str, Draft]) -> Table:
    def cells(stage: Stage) -> tuple[str, str]:
        state, job = states.get(stage.entry, "done"), job_of.get(stage.entry)
        return state, _describe(job.planned.shape) if job else "here" * (state == "to do")

    table = Table("Stage", "State", "Job", box=None, pad_edge=False, header_style="dim")
    for column in table.columns:
        column.overflow = "fold"
    longest = 0
    for alike in fold(stages, lambda stage: stage.name, cells):
        names, (state, job) = [stage.name for stage in alike], cells(alike[0])
        table.add_row(folded_name(names), state, "; ".join(filter(None, (job, describe_folded(names)))))
        longest = max(longest, len(folded_name(names)))
    # The job's description can wrap between words, and a name cannot.
    table.columns[0].width = min(longest, _WIDEST_NAME)
    return table


def _describe(shape: Shape) -> str:
    sizes = {
        "node": shape.nodes,
        "rank": shape.tasks if shape.tasks_per_node > 1 else 0,
        "core": shape.tasks * shape.cpus_per_task,
        "GPU": shape.nodes * shape.gpus_per_node,
    }
    return ", ".join(f"{count} {unit}{'s' * (count > 1)}" for unit, count in sizes.items() if count)


def _after(draft: Draft, drafts: list[Draft]) -> str:
    """A script gets its dependencies as it is submitted, since their ids do not exist before."""
    wanted = draft.planned.needs | {stage.entry for stage in draft.planned.stages}
    earlier = drafts[: drafts.index(draft)]
    names = [
        other.planned.name for other in earlier if wanted & {stage.entry for stage in other.planned.stages}
    ]
    copies = f", with {draft.planned.copies - 1} continuation jobs" * (draft.planned.copies > 1)
    return copies + (f", after {', '.join(names)}" if names else "")
