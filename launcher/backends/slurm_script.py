"""The shell lines around a Slurm job's tasks, which requeue it or hand over to its continuation job.

Every call to Slurm from within a job is made here, outside any container, since images seldom hold Slurm's
commands. The decisions are not: the lines ask `restart_policy`, and act on its exit status.
"""

import shlex

from sarto.configs.atomic import write_atomically
from sarto.jobs.runtime import restart_policy
from sarto.jobs.runtime.job import RELAY_VARIABLE, STATUS_LINE, TRY_VARIABLE
from sarto.jobs.runtime.restart_policy import AGAIN, EXCLUSIONS
from sarto.launcher.backends.backend import Draft
from sarto.slurm.submit.request import sbatch_options
from sarto.slurm.submit.submission import BatchJob

JOB_IDS = "slurm-ids"

_TASK = "task.sh"
# Under `proctrack/cgroup` Slurm signals only a task's first process. A wrapper that does not `exec` would die
# of that and tell Python nothing. So this comes first, shields the wrapper, and leaves Python a file to find.
_RELAY = f"""\
#!/bin/bash
export {RELAY_VARIABLE}={{folder}}/".signal-${TRY_VARIABLE}-$SLURM_PROCID"
trap ': > "${RELAY_VARIABLE}.SIGUSR2"' USR2
trap ': > "${RELAY_VARIABLE}.SIGTERM"' TERM
(trap '' USR2 TERM; exec {{python}} "$@") &
while kill -0 $! 2>/dev/null; do wait $!; done
wait $!
"""

_ONE_TASK = ("--export=ALL", "--nodes=1", "--ntasks=1", "--ntasks-per-node=1", "--quiet")

_PUBLISH_STATUS = (
    "(sleep 20; while :; do",
    f'  [ -s {STATUS_LINE} ] && scontrol update JobId="$job" Comment="$(cat {STATUS_LINE})"',
    "  sleep 180",
    "done) &",
)
_REQUEUE = (
    "for pause in 5 10 20 0; do  # A busy controller may not answer at once.",
    f'  [ $verdict = {AGAIN} ] && [ -z "$ending" ] || break',
    '  scontrol requeue "$job" && requeued=yes && break',
    "  sleep $pause",
    "done",
    # `PreemptMode=CANCEL` with no grace time ends a job as it preempts it, which tells that from `scancel`.
    # Its dependants go on waiting until this script exits.
    f'if [ $verdict = {AGAIN} ] && [ -z "$requeued" ]; then',
    '  read -r preempted ended < <(SLURM_TIME_FORMAT=%s squeue -h -j "$job" -O PreemptTime,EndTime)',
    '  [[ $preempted$ended =~ ^[0-9]+$ ]] && ((ended - preempted <= 1)) && scontrol requeue "$job"',
    "fi",
)
# Only a pending job can be changed, so this follows the requeue, and has to outlast the TERM that it brings.
_EXCLUDE = (
    f"[ -s {EXCLUSIONS} ] && (trap '' TERM; while read -r id nodes name; do",
    '  squeue -h -j "$id" -n "$name" | grep -q . && scontrol update JobId="$id" ExcNodeList="$nodes"',
    f"done < {EXCLUSIONS}) 2>/dev/null",
)
_AWAIT_REQUEUE = ("trap - TERM", '[ -n "$requeued" ] && [ -z "$ending" ] && sleep 300')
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
    srun = [f"--{name}" + f"={value}" * (value is not True) for name, value in site.srun.items() if value]
    # With Pyxis, Python exists only inside a step.
    step = f"{shlex.join(['srun', *_ONE_TASK, *srun])} " if srun else ""
    judge = f"{step}{draft.python} -m {restart_policy.__name__}"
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
        f'{judge} after "$?" "$(SLURM_TIME_FORMAT=%s squeue -h -j "$job" -O State:32,PreemptTime:32)"',
        "verdict=$?",
        *(_REQUEUE if site.requeue else ()),
        *_EXCLUDE,
        *(_AWAIT_REQUEUE if site.requeue else _LEAVE_ARRAY if shape.workers else _LEAVE_CHAIN),
        "exit $verdict",
    ]
    options = sbatch_options(f"sarto.{draft.run_name}.{planned.name}", shape, planned.resources, site)
    python = shlex.join(["bash", str(draft.job.folder / _TASK)]) if draft.is_wrapped else draft.python
    return BatchJob(draft.job.folder, shape, options, python, setup, teardown, srun)


def write_relay(draft: Draft) -> None:
    if draft.is_wrapped:
        script = _RELAY.format(folder=shlex.quote(str(draft.job.folder)), python=draft.python)
        write_atomically(draft.job.folder / _TASK, script)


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
