"""The shell around a job's tasks: an sbatch script, or its twin for this machine.

Every call to Slurm from within a job is made here, outside any container, since images seldom hold Slurm's
commands. The decisions are not: the script asks the job's `judge`, and acts on its exit status.
"""

import shlex
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from sarto.configs.errors import InputError
from sarto.configs.schema.site import Site
from sarto.slurm.submit.request import Shape

AGAIN = 75
"""The judge's exit status for "there is more to do". 0 is "finished", and any other "stop for good"."""
TRY_VARIABLE = "SARTO_TRY"
JOB_IDS = "slurm-ids"
STATUS_LINE = "status-line"


@dataclass(frozen=True)
class Script:
    folder: Path
    """The job's own folder, for its logs and notes."""
    code: Path
    """The snapshot of Sarto that it runs."""
    judge: str
    """The module that says how the job goes on."""
    shape: Shape
    site: Site

    def python(self) -> str:
        interpreter = self.site.python or ("python" if self.site.container else sys.executable)
        return shlex.join([*self.site.container, interpreter])

    def for_slurm(self, options: Mapping[str, str | bool]) -> str:
        log = "%A_%a" if self.shape.workers else "%j"
        directives = {**options, "output": str(self.folder / f"{log}_batch.out")}
        judge = f"{self.python()} -m {self.judge}"
        srun = [
            "srun",
            "--unbuffered",
            "--export=ALL",
            "--kill-on-bad-exit=1",  # or the other ranks wait for a dead one
            "--wait=0",
            f"--cpus-per-task={self.shape.cpus_per_task}",  # not inherited since Slurm 22.05
            "--open-mode=append",
            f"--output={self.folder / f'{log}_%t_log.out'}",
        ]
        lines = [
            "#!/bin/bash",
            *(
                f"#SBATCH --{k}" + ("" if v is True else f"={shlex.quote(str(v))}")
                for k, v in directives.items()
            ),
            "",
            *self._preamble({"SUBMITIT_EXECUTOR": "slurm"}),
            f'export {TRY_VARIABLE}="$SLURM_JOB_ID.${{SLURM_RESTART_COUNT:-0}}"',
            # One of an array's workers has the id of the whole array.
            'job="${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID"'
            if self.shape.workers
            else 'job="$SLURM_JOB_ID"',
            *([] if self.site.requeue or self.shape.workers else _before_continuing(judge)),
            *(_PUBLISH_STATUS if self.site.publish_status else []),
            "trap 'ending=yes' TERM",
            "",
            shlex.join(srun) + " \\",
            f"  {self.python()} -u -m submitit.core._submit {shlex.quote(str(self.folder))}",
            "",
            f'{judge} after "$?" "$(squeue -h -j "$job" -O State:32,PreemptTime:32)"',
            "verdict=$?",
            *self._ending(),
        ]
        return "\n".join(lines) + "\n"

    def for_this_machine(self, devices: Sequence[str], attempt: str) -> str:
        """Submitit's local executor runs it in place of Python."""
        variables = {"CUDA_VISIBLE_DEVICES": ",".join(devices), TRY_VARIABLE: attempt}
        return "\n".join(["#!/bin/bash", *self._preamble(variables), f'exec {self.python()} "$@"']) + "\n"

    def _preamble(self, variables: Mapping[str, str]) -> list[str]:
        threads = str(self.shape.cpus_per_task)
        exported = {
            "HF_HUB_OFFLINE": "1",
            "OMP_NUM_THREADS": threads,
            "RAYON_NUM_THREADS": threads,
            **self.site.env,
            **variables,
        }
        lines = []
        for number, line in enumerate(self.site.setup, 1):
            lines += [
                f"{{ :; {line}",
                f"}} || {{ echo 'Line {number} of the site setup failed.' >&2; exit 1; }}",
            ]
        return [
            *lines,
            *(f"export {name}={shlex.quote(value)}" for name, value in exported.items()),
            f'export PYTHONPATH={shlex.quote(str(self.code))}"${{PYTHONPATH:+:$PYTHONPATH}}"',
            # Away from the user's folder, whose files Python would import before the installed ones.
            f"cd {shlex.quote(str(self.folder))} || exit 1",
        ]

    def _ending(self) -> list[str]:
        if self.site.requeue:
            return [
                "for pause in 5 10 20 0; do  # A busy controller may not answer at once.",
                f'  [ $verdict = {AGAIN} ] && [ -z "$ending" ] || break',
                '  scontrol requeue "$job" && trap - TERM && { [ -n "$ending" ] || sleep 300; break; }',
                "  sleep $pause",
                "done",
                "exit $verdict",
            ]
        if self.shape.workers:
            # The job that follows an array does whatever is left of its work.
            return [f"[ $verdict = {AGAIN} ] && exit 0", "exit $verdict"]
        return [*_LEAVE_CHAIN]


def _before_continuing(judge: str) -> list[str]:
    ids = f'"$(paste -sd, {JOB_IDS})"'
    states = f"squeue -h -t all -j {ids} -o '%i|%T'; sacct -nXP -j {ids} -o JobID,State"
    return [
        f'{judge} before "$({{ {states}; }} 2>/dev/null)"',
        "verdict=$?",
        f"if [ $verdict != {AGAIN} ]; then",
        *(f"  {line}" for line in _LEAVE_CHAIN),
        "fi",
    ]


# Other jobs depend on the last of a chain, so after a success that one still has to start, and exit with 0.
_LEAVE_CHAIN = (
    f'later=$(sed "1,/^$SLURM_JOB_ID\\$/d" <(echo; cat {JOB_IDS}))',
    "[ $verdict = 0 ] && later=$(sed '$d' <<<\"$later\")",
    f'[ $verdict != {AGAIN} ] && [ -n "$later" ] && [ -z "$ending" ] && scancel $(tac <<<"$later")',
    "exit $verdict",
)

_PUBLISH_STATUS = (
    "(sleep 20; while :; do",
    f'  [ -s {STATUS_LINE} ] && scontrol update JobId="$job" Comment="$(cat {STATUS_LINE})"',
    "  sleep 180",
    "done) &",
)


def check_folder(folder: Path) -> None:
    """Slurm reads `%` and `\\` in a log's path as patterns, and a colon would split `PYTHONPATH`."""
    if unfit := next((c for c in str(folder) if c in "%\\:" or not c.isprintable()), None):
        raise InputError(
            f"Jobs cannot work in {str(folder)!r}, because its path holds {unfit!r}. "
            "Choose another folder with --workspace."
        )
