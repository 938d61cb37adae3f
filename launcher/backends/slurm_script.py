"""The shell lines around a Slurm job's tasks, which requeue it or hand over to its continuation job.

Every call to Slurm from within a job is made here, outside any container, since images seldom hold Slurm's
commands. The decisions are not: the lines ask `restart_policy`, and act on its exit status.
"""

from sarto.jobs.runtime import restart_policy
from sarto.jobs.runtime.job import STATUS_LINE, TRY_VARIABLE
from sarto.jobs.runtime.restart_policy import AGAIN
from sarto.launcher.backends.backend import Draft
from sarto.slurm.submit.request import sbatch_options
from sarto.slurm.submit.submission import BatchJob

JOB_IDS = "slurm-ids"

_PUBLISH_STATUS = (
    "(sleep 20; while :; do",
    f'  [ -s {STATUS_LINE} ] && scontrol update JobId="$job" Comment="$(cat {STATUS_LINE})"',
    "  sleep 180",
    "done) &",
)
_REQUEUE = (
    "for pause in 5 10 20 0; do  # A busy controller may not answer at once.",
    f'  [ $verdict = {AGAIN} ] && [ -z "$ending" ] || break',
    '  scontrol requeue "$job" && trap - TERM && { [ -n "$ending" ] || sleep 300; break; }',
    "  sleep $pause",
    "done",
)
# The job that follows an array does whatever is left of its work.
_LEAVE_ARRAY = (f"[ $verdict = {AGAIN} ] && exit 0",)
# Other jobs depend on the last of a chain, so after a success that one still has to start, and exit with 0.
_LEAVE_CHAIN = (
    f'later=$(sed "1,/^$SLURM_JOB_ID\\$/d" <(echo; cat {JOB_IDS}))',
    "[ $verdict = 0 ] && later=$(sed '$d' <<<\"$later\")",
    f'[ $verdict != {AGAIN} ] && [ -n "$later" ] && [ -z "$ending" ] && scancel $(tac <<<"$later")',
)


def batch_job(draft: Draft) -> BatchJob:
    planned, site, shape = draft.planned, draft.site, draft.planned.shape
    judge = f"{draft.python} -m {restart_policy.__name__}"
    setup = [
        *draft.preamble(),
        f'export {TRY_VARIABLE}="$SLURM_JOB_ID.${{SLURM_RESTART_COUNT:-0}}"',
        # One of an array's workers has the id of the whole array.
        'job="${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID"' if shape.workers else 'job="$SLURM_JOB_ID"',
        *([] if site.requeue or shape.workers else _enter_chain(judge)),
        *(_PUBLISH_STATUS if site.publish_status else []),
        "trap 'ending=yes' TERM",
    ]
    teardown = [
        f'{judge} after "$?" "$(squeue -h -j "$job" -O State:32,PreemptTime:32)"',
        "verdict=$?",
        *(_REQUEUE if site.requeue else _LEAVE_ARRAY if shape.workers else _LEAVE_CHAIN),
        "exit $verdict",
    ]
    options = sbatch_options(f"sarto.{draft.run_name}.{planned.name}", shape, planned.resources, site)
    return BatchJob(draft.job.folder, shape, options, draft.python, setup, teardown)


def _enter_chain(judge: str) -> list[str]:
    ids = f'"$(paste -sd, {JOB_IDS})"'
    states = f"squeue -h -t all -j {ids} -o '%i|%T'; sacct -nXP -j {ids} -o JobID,State"
    return [
        f'{judge} before "$({{ {states}; }} 2>/dev/null)"',
        "verdict=$?",
        f"if [ $verdict != {AGAIN} ]; then",
        *(f"  {line}" for line in (*_LEAVE_CHAIN, "exit $verdict")),
        "fi",
    ]
